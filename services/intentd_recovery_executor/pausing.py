"""Pausing a cluster: by a person, after a run of failures, or after a loss of state."""

from intentd import metrics
from intentd.events import Condition, ConditionChanged, ConditionType
from intentd_recovery_executor.names import CLUSTER_RESOURCE
from intentd_recovery_executor.state import ALL_CLUSTERS, CLUSTERS, HELD_NODES, Cluster, HoldPhase, Index
from intentd_recovery_executor.step import Step, Task


def load_cluster(step: Step) -> Cluster:
    """A lost shard doesn't know its clusters, so each is paused when it is first needed."""
    cluster = step.get(CLUSTERS)
    if cluster is None:
        cluster = Cluster()
        step.put(CLUSTERS, "", cluster)
        step.tx.index_add(ALL_CLUSTERS, step.cluster)
    if step.tx.state_lost_at and cluster.known_loss != step.tx.state_lost_at:
        cluster.known_loss, cluster.unsure_of_holds = step.tx.state_lost_at, True
        message = "state was lost; check that no Job from before is still running, then resume recovery"
        _set(step, cluster, paused=True, reason="StateLost", message=message)
    return cluster


def pause(step: Step, actor: str | None, comment: str | None) -> None:
    message = f"paused{_by(actor)}" + (f": {comment[:1000]}" if comment else "")
    _set(step, load_cluster(step), paused=True, reason="Paused", message=message)


def resume(step: Step, actor: str | None) -> None:
    cluster = load_cluster(step)
    cluster.failures_in_a_row, cluster.unsure_of_holds = 0, False
    step.put(CLUSTERS, "", cluster)
    if cluster.paused:
        _set(step, cluster, paused=False, reason="Resumed", message=f"resumed{_by(actor)}")
        step.tx.start_later(step.task(Task.QUEUE))


def count_attempt(step: Step, *, failed: bool) -> None:
    cluster = load_cluster(step)
    cluster.failures_in_a_row = cluster.failures_in_a_row + 1 if failed else 0
    step.put(CLUSTERS, "", cluster)
    limit = step.config.pause_after_failures if step.config else 0
    if 0 < limit <= cluster.failures_in_a_row and not cluster.paused:
        message = f"{cluster.failures_in_a_row} attempts in a row failed; find out why, then resume recovery"
        _set(step, cluster, paused=True, reason="TooManyFailures", message=message)


def _by(actor: str | None) -> str:
    return f" by {actor}" if actor else ""


def _set(step: Step, cluster: Cluster, *, paused: bool, reason: str, message: str) -> None:
    step.put(CLUSTERS, "", cluster)
    if paused != cluster.paused:
        step.tx.measure(metrics.PAUSED_CLUSTERS, 1 if paused else -1)
        for held in step.get_all(HELD_NODES, step.members(Index.HELD_NODES)):
            if held.phase is HoldPhase.ATTEMPT:
                step.tx.start_later(step.task(Task.ATTEMPT, held.incident_id))
            elif held.phase is HoldPhase.IDLE:
                step.tx.start_later(step.task(Task.NODE, held.hold.node))
    condition = Condition(
        type=ConditionType.RECOVERY_PAUSED,
        status="True" if paused else "False",
        reason=reason,
        message=message,
        last_transition_time=step.now,
    ).following(cluster.pause)
    if condition != cluster.pause:
        cluster.pause = condition
        step.tx.publish(
            ConditionChanged(cluster=step.cluster, resource=CLUSTER_RESOURCE, condition=condition)
        )
        step.tx.note("recovery paused" if paused else "recovery resumed", cluster=step.cluster, why=message)
