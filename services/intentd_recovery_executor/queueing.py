"""Which approved incident begins next. All of this runs at a round's end, when any pause has been read."""

from intentd.events import IncidentState
from intentd_recovery_executor import approvals, attempts, holds, incidents, waiting
from intentd_recovery_executor.calls import AwaitOtherLimit
from intentd_recovery_executor.pausing import load_cluster
from intentd_recovery_executor.selection import why_blocked
from intentd_recovery_executor.state import (
    APPROVALS,
    HELD_NODES,
    INCIDENTS,
    PLANS,
    ApprovalState,
    HoldPhase,
    IncidentRecord,
    Index,
)
from intentd_recovery_executor.step import Step, Task


def advance(step: Step) -> bool:
    """Deal with the head of the cluster's queue, and come back for the next. False if nothing can move."""
    task = step.task(Task.QUEUE)
    if step.tx.is_calling(task):
        step.tx.cancel_call(task)
    incident_id = step.first(Index.QUEUE)
    if incident_id is None or load_cluster(step).paused:
        return False
    limit = step.config.max_concurrent_nodes if step.config else None
    if limit and len(step.tx.index_members(step.index(Index.HELD_NODES), limit)) >= limit:
        step.tx.call(task, AwaitOtherLimit(cluster=step.cluster, limit=limit))
        return False
    incident = step.need(INCIDENTS, incident_id)
    if step.get(HELD_NODES, incident.node):
        step.tx.index_remove(step.index(Index.QUEUE), incident_id)  # its node's own queue keeps it
    else:
        _begin(step, incident)
    step.tx.start_later(task)
    return True


def on_enqueued(step: Step, incident_id: str) -> None:
    """Publish that a newly approved incident is blocked, once it is clear that it can't begin yet."""
    moving = advance(step)
    incident = step.get(INCIDENTS, incident_id)
    if incident is None or incident.state is not IncidentState.BLOCKED:
        return
    if moving:
        step.tx.start_later(step.task(Task.ENQUEUED, incident_id))
    else:
        # Worded as history, because keeping it current would cost a write for each blocked incident.
        reason = why_blocked(load_cluster(step), step.get(HELD_NODES, incident.node))
        incidents.update(step, incident, f"approved, and begins when its turn comes (when queued: {reason})")


def on_idle_node(step: Step, node: str) -> None:
    """The node's other approved incidents go next, under the same hold. Otherwise it is released."""
    held = step.get(HELD_NODES, node)
    if held is None or held.phase is not HoldPhase.IDLE:
        return
    incident_id = step.first(Index.QUEUE, node)
    cluster = load_cluster(step)
    if cluster.unsure_of_holds:
        holds.keep_until_resume(step, held)
    elif incident_id is None or cluster.paused:
        holds.release(step, held)
    elif not _begin(step, step.need(INCIDENTS, incident_id)):
        step.tx.start_later(step.task(Task.NODE, node))


def _begin(step: Step, incident: IncidentRecord) -> bool:
    """Begin its attempt, unless its approval is no longer good. Either way it loses that approval."""
    approval = step.need(APPROVALS, incident.approval_id or "")
    plan = step.need(PLANS, incident.device_id)
    if approval.expires_at and approval.expires_at <= step.now:
        approvals.expire(step, approval.id)
    elif approvals.predates_loss(step, approval.sent_at):
        approvals.end(step, approval, ApprovalState.LAPSED, "is from before state was lost")
    elif reason := waiting.why_not_approvable(step, incident, plan, approval.request.override):
        waiting.uncover(step, incident)
        waiting.settle(step, incident, f"approval {approval.id} could not be used: {reason}")
    else:
        attempts.begin(step, incident, plan, approval)
        return True
    return False
