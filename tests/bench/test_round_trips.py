"""Counts calls to the store, where an event that needs one of its own would cost several times as much."""

from datetime import timedelta

import pytest

from intentd.adapters.memory_store import MemoryStore
from intentd_operation_tracker import wiring as tracker
from intentd_recovery_executor import wiring as executor
from tests.bench.workload import Fleet

EVENTS = 300


class CountingStore(MemoryStore):
    reads = 0

    async def get(self, shard, keys):
        self.reads += 1
        return await super().get(shard, keys)

    async def lowest(self, shard, index, count):
        self.reads += 1
        return await super().lowest(shard, index, count)


@pytest.fixture
def world(new_world):
    world = new_world(partitions=1)
    world.store = CountingStore(world.clock)
    return world


def reads_from_cold(world, replica, build, act):
    world.stop(replica)
    world.store.reads = 0
    world.start(build)
    act()
    return world.store.reads


def test_deadlines_that_fall_due_together_are_loaded_together(world):
    replica, fleet = world.start(tracker.build), Fleet(world.settings.prefix)
    due = world.clock.now() + timedelta(seconds=30)
    world.produce(*(fleet.expire(pool, due).message for pool in range(EVENTS)))
    world.settle()
    reads = reads_from_cold(world, replica, tracker.build, lambda: world.advance(31))
    assert len(world.outcomes()) == EVENTS
    assert reads < EVENTS / 10


def test_incidents_that_clear_together_are_loaded_together(world):
    def report(health):
        for node in range(EVENTS):
            device = {"node": f"node-{node}", "pciAddress": "02:00.0", "deviceId": "0xe20b"}
            world.send("DeviceObserved", settle=False, health=health, **device)
        world.settle()

    replica = world.start(executor.build)
    report("wedged")
    reads = reads_from_cold(world, replica, executor.build, lambda: report("healthy"))
    assert sum(each.incident.state == "cleared" for each in world.conditions("Recovered")) == EVENTS
    assert reads < EVENTS / 10
