from datetime import timedelta

from intentd.topics import partition_for
from tests.harness.history import event_message
from tests.unit.runtime.probe import Probe, fail_next


def test_a_rerouted_record_that_is_published_twice_is_one_dead_letter(world):
    too_old = world.clock.now() - timedelta(days=30)
    message = event_message("intentd", "CancelOperation", id="old", operationId="x", time=too_old)
    message.partition = 1 - partition_for(message.key, world.partitions)
    world.produce(message, message)
    fail_next(world.log, "publish", after_effect=True)
    world.start(Probe().build)
    world.advance(5)

    assert sum(map(len, world.log.topics["intentd.rerouted.operation-tracker"])) == 4
    assert [(letter.reason, letter.offset) for letter in world.dead_letters()] == [
        ("TooOld", 0),
        ("TooOld", 1),
    ]
