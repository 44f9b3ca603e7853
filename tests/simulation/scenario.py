"""One seed's run: work under faults, heal, let it finish, and judge the history."""

import asyncio
import hashlib
import logging
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import structlog

from intentd.events import Topic
from tests.promises import History, Violation, check_all, left_open, read_topics, take_snapshot
from tests.simulation.freezing import FreezingLoop
from tests.simulation.nemesis import Nemesis
from tests.simulation.recoveries import Recoveries
from tests.simulation.site import Site
from tests.simulation.upgrades import Upgrades
from tests.simulation.users import Users

CLUSTERS = ("east", "west", "lab")
FAULTY_SECONDS = 70
ACTIONS = 28
_LOOK_EVERY_SECONDS = 10
_LONGEST_FINISH_SECONDS = 1500


@dataclass
class Result:
    seed: int
    history: History
    violations: list[Violation]
    fault_counts: Counter

    def digest(self):
        records = [self.history.records[topic] for topic in Topic]
        return hashlib.sha256(repr((records, self.history.runs)).encode()).hexdigest()


def simulate(seed, faults=None, work=None):
    """To look for one bug, name the only `faults` to inject, or the only `work`: upgrades or recoveries."""
    errors = []
    with _seeded_backoff(seed), _logged_errors(errors), asyncio.Runner(loop_factory=FreezingLoop) as runner:
        runner.get_loop().set_exception_handler(lambda _, details: errors.append(repr(details)))
        history, fault_counts = runner.run(_play(random.Random(seed), errors, faults, work))
    violations = [Violation("runtime", "internal-error", error) for error in errors] + check_all(history)
    return Result(seed, history, violations, +fault_counts)


async def _play(rng, errors, faults, work):
    site = Site(rng, errors)
    users, nemesis, snapshots = Users(site), Nemesis(site), []
    clusters = CLUSTERS[: rng.choice([1, 2, 3])]
    upgrades, recoveries = Upgrades(site, users, clusters), Recoveries(site, users, clusters)

    async def snapshot():
        snapshots.append(await take_snapshot(site.store, site.partitions))

    await site.start()
    await upgrades.set_up()
    await recoveries.set_up()
    actions = {"upgrades": upgrades.actions, "recoveries": recoveries.actions}
    actions = actions[work] if work else upgrades.actions + recoveries.actions
    for _ in range(ACTIONS):
        users.later(FAULTY_SECONDS, rng.choice(actions))
    for _ in range(8):
        site.later(rng.uniform(0, FAULTY_SECONDS), snapshot)
    await nemesis.run(FAULTY_SECONDS, faults)

    users.is_active = False
    await recoveries.heal()
    unfinished = await _finish(site, recoveries)
    site.raise_own_errors()
    for process in site.processes:
        process.kill()
    history = History(
        site.settings,
        site.partitions,
        await read_topics(site.log, site.settings.prefix, site.partitions),
        recoveries.runs(),
        unfinished,
        nemesis.faults,
        snapshots,
        users.allowed,
        users.doomed,
        skew=timedelta(seconds=site.skew_seconds + 0.002),  # The brokers' clock has whole milliseconds.
        round_time=timedelta(seconds=40 * site.latency_seconds),
        answer_time=timedelta(seconds=20 + 100 * site.latency_seconds),
    )
    return history, site.fault_counts


async def _finish(site, recoveries):
    """Waits until nothing is open and the topics are quiet. Returns what is open if that never comes."""
    earlier = None
    for _ in range(_LONGEST_FINISH_SECONDS // _LOOK_EVERY_SECONDS):
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
        recoveries.end_stubborn_jobs()
        unfinished = await left_open(site.store, site.partitions)
        unfinished += [f"a stray hold on {node}" for node in site.runner.held]
        unfinished += [
            f"{process.service} isn't ready: {reasons}"
            for process in site.processes
            if (reasons := process.replica.unready_because())
        ]
        size = sum(len(records) for topic in site.log.topics.values() for records in topic)
        if not unfinished and size == earlier:
            break
        earlier = None if unfinished else size
    return unfinished


@contextmanager
def _seeded_backoff(seed):
    """The runtime's back-off takes its jitter from the global generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@contextmanager
def _logged_errors(errors):
    """The runtime contains a service's bugs, and only logs them. Here each is a failure."""

    def keep(logger, level, fields):
        fields = structlog.processors.format_exc_info(logger, level, fields)
        trace = fields.pop("exception", "")
        errors.append(f"{fields}\n{trace}")
        raise structlog.DropEvent

    config = structlog.get_config()
    structlog.configure(processors=[keep], wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    try:
        yield
    finally:
        structlog.configure(**config)
