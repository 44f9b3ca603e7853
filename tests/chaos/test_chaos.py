from random import Random

from tests.chaos.run import Size, run_chaos
from tests.chaos.schedule import DESCRIPTIONS, FREEZE, REPLICAS, SESSION_TIMEOUT_SECONDS, schedule


async def test_the_promises_hold_through_one_fault_of_each_kind(tmp_path):
    size = Size(operations=400, jobs=12, faults=len(DESCRIPTIONS), partitions=4, gap_seconds=2)

    report = await run_chaos(tmp_path, 1, size)

    assert report.problems == []
    assert set(report.faults) == set(DESCRIPTIONS.values())
    assert report.outcomes.total() >= size.operations
    assert report.jobs.total() >= size.jobs


def test_a_seed_fixes_a_full_schedule_that_freezes_every_replica_past_its_session():
    blows = schedule(Random(7), Size.faults, Size.gap_seconds)

    assert blows == schedule(Random(7), Size.faults, Size.gap_seconds)
    frozen = {b.victim for b in blows if b.kind == FREEZE and b.down_seconds > SESSION_TIMEOUT_SECONDS}
    assert frozen == set(REPLICAS)
