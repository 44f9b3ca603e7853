"""Every few minutes: undo holds that nothing accounts for, and delete Jobs past retention."""

from datetime import timedelta

from intentd.times import from_micros
from intentd_recovery_executor.calls import DropHold, FoundHolds, Sweep, Trouble
from intentd_recovery_executor.config import DEFAULT_SWEEP_SECONDS
from intentd_recovery_executor.pausing import load_cluster
from intentd_recovery_executor.runners.protocol import Hold, JobRef
from intentd_recovery_executor.state import CLUSTERS, HELD_NODES, Index
from intentd_recovery_executor.step import Step, Task

_CLOCK_SKEW = timedelta(minutes=5)


def _interval(step: Step) -> timedelta:
    return timedelta(seconds=step.config.sweep_seconds if step.config else DEFAULT_SWEEP_SECONDS)


def keep_up(step: Step) -> None:
    """Have upkeep go on at least until a Job that ends now is past retention."""
    cluster = load_cluster(step)
    if cluster.upkeep_until is None:
        step.tx.set_deadline(step.task(Task.UPKEEP), step.now + _interval(step))
    cluster.upkeep_until = step.now + step.retention + 2 * _interval(step)
    step.put(CLUSTERS, "", cluster)


def on_deadline(step: Step) -> None:
    cluster = load_cluster(step)
    oldest_hold = step.tx.index_entries(step.index(Index.HELD_NODES), 1)
    # A Job whose verdict has yet to be read must stay, however short retention is.
    in_use_since = [from_micros(since) - _CLOCK_SKEW for since, _ in oldest_hold]
    if step.config:
        before = min([step.now - step.retention, *in_use_since])
        step.tx.call(step.task(Task.UPKEEP), Sweep(cluster=step.cluster, delete_jobs_before=before))
    if oldest_hold or step.first(Index.PLANS) or (cluster.upkeep_until and step.now < cluster.upkeep_until):
        step.tx.set_deadline(step.task(Task.UPKEEP), step.now + _interval(step))
    else:
        cluster.upkeep_until = None
        step.put(CLUSTERS, "", cluster)


def on_result(step: Step, result: FoundHolds | Trouble) -> None:
    if isinstance(result, Trouble):
        step.tx.note("upkeep could not reach the runner", cluster=step.cluster, cause=result.message)
    elif not load_cluster(step).unsure_of_holds:
        # A hold is committed before it is placed, so one on a node that isn't held here is nobody's.
        ours = {held.hold.node for held in step.get_all(HELD_NODES, [hold.node for hold in result.holds])}
        for hold in result.holds:
            if hold.node not in ours:
                step.tx.note("releasing a stray hold", cluster=step.cluster, node=hold.node)
                drop(step, hold)


def drop(step: Step, hold: Hold, job: JobRef | None = None) -> None:
    step.tx.call(step.task(Task.STRAY, hold.node), DropHold(cluster=step.cluster, hold=hold, job=job))
