"""Held nodes. One is held from an attempt's beginning until its Job has stopped and the hold is undone."""

from pydantic import BaseModel

from intentd import metrics
from intentd.events import Condition, ConditionChanged, ConditionType, ErrorCode
from intentd_recovery_executor import incidents, upkeep
from intentd_recovery_executor.calls import FollowJob, ReleaseHold, Trouble, gist
from intentd_recovery_executor.names import node_resource
from intentd_recovery_executor.runners.protocol import Hold, JobRef, JobStatus
from intentd_recovery_executor.state import HELD_NODES, INCIDENTS, HeldNode, HoldPhase, IncidentRecord, Index
from intentd_recovery_executor.step import IntentRefused, Step, Task

_RELEASE_FAILING = "ReleaseFailing"


def take(step: Step, incident: IncidentRecord) -> Hold:
    """Hold the incident's node, or go on under the hold that its last attempt left idle."""
    held = step.get(HELD_NODES, incident.node)
    if held is None:
        hold = Hold(cluster=step.cluster, node=incident.node, id=step.tx.next_revision())
        held = HeldNode(hold=hold, phase=HoldPhase.ATTEMPT, since=step.now, incident_id=incident.id)
        step.tx.index_add(step.index(Index.HELD_NODES), incident.node, step.now)
        _count(step, held, 1)
    held.incident_id = incident.id
    _enter(step, held, HoldPhase.ATTEMPT)
    _publish(step, held, "Recovering", f"held for {incident.id}")
    return held.hold


def after_attempt(step: Step, node: str, unstopped: JobRef | None) -> None:
    held = step.need(HELD_NODES, node)
    held.job = unstopped
    if unstopped:
        _enter(step, held, HoldPhase.STOPPING)
        _keep_stopping(step, held, unstopped, None)
    else:
        _idle(step, held)


def release(step: Step, held: HeldNode, message: str = "the hold is being undone") -> None:
    _enter(step, held, HoldPhase.RELEASING)
    _publish(step, held, "Releasing", message)
    step.tx.call(_task(step, held), ReleaseHold(cluster=step.cluster, hold=held.hold))


def release_by_hand(step: Step, node: str, actor: str) -> None:
    held = step.get(HELD_NODES, node)
    if held is None:
        raise IntentRefused(ErrorCode.NOT_FOUND, f"node {node} isn't held, so there is nothing to release")
    if held.phase is HoldPhase.ATTEMPT:
        message = f"node {node} has an open attempt on {held.incident_id}; wait for it to end"
        raise IntentRefused(ErrorCode.CONFLICT, message)
    if held.condition and held.condition.reason == _RELEASE_FAILING:
        _forget(step, held, "ReleasedByHand", f"released by {actor}, though the hold may still be in place")
    else:
        release(step, held, f"released by {actor}; the hold is being undone")


def keep_until_resume(step: Step, held: HeldNode) -> None:
    message = "state was lost, so a forgotten Job may be running; check the node, then resume recovery"
    _publish(step, held, "StateLost", message)


def abandon(step: Step, node: str) -> None:
    """Free a removed node at once. Nothing may be left that could confirm a stop or a release."""
    held = step.get(HELD_NODES, node)
    if held and held.phase is not HoldPhase.ATTEMPT:
        _forget(step, held, "NodeRemoved", "the node was removed")


def on_result(step: Step, node: str, call: FollowJob | ReleaseHold, result: BaseModel) -> None:
    held = step.need(HELD_NODES, node)
    match call, result:
        case FollowJob(), JobStatus(stopped=True, output=output):
            _keep_output(step, held, call.job, output)
            _idle(step, held)
        case FollowJob(), _:
            _keep_stopping(step, held, call.job, result)
        case _, Trouble(message=cause):
            message = f"the hold can't be undone yet: {cause}; fix that, or release the node to go on without"
            _publish(step, held, _RELEASE_FAILING, message)
            step.tx.call(_task(step, held), call.replace(known=gist(result)))
        case _:
            _free(step, held, "Released", "the node was released")


def _keep_stopping(step: Step, held: HeldNode, job: JobRef, last: BaseModel | None) -> None:
    cause = last.message if isinstance(last, Trouble) else last.reason if isinstance(last, JobStatus) else ""
    message = f"Job {job.name} isn't known to have stopped" + (f" ({cause})" if cause else "")
    _publish(step, held, "JobNotStopped", f"{message}; if you know that it has, release the node")
    call = FollowJob(cluster=step.cluster, job=job, action="stop", known=gist(last) if last else None)
    step.tx.call(_task(step, held), call)


def _keep_output(step: Step, held: HeldNode, job: JobRef, output: str) -> None:
    """An overdue Job's last words are known only once it has stopped."""
    incident = step.get(INCIDENTS, held.incident_id)
    if output and incident and incident.jobs and incident.jobs[-1].name == job.name:
        incident.jobs[-1].output = output
        incidents.save(step, incident)


def _idle(step: Step, held: HeldNode) -> None:
    held.job = None
    _enter(step, held, HoldPhase.IDLE)
    step.tx.start_later(_task(step, held))


def _forget(step: Step, held: HeldNode, reason: str, message: str) -> None:
    """Stop counting a hold that the runner hasn't confirmed to be gone. Sweeps go on trying to undo it."""
    step.tx.cancel_call(_task(step, held))
    upkeep.drop(step, held.hold, held.job)
    _free(step, held, reason, message)


def _free(step: Step, held: HeldNode, reason: str, message: str) -> None:
    node = held.hold.node
    _count(step, held, -1)
    _publish(step, held, reason, message, still_held=False)
    step.delete(HELD_NODES, node)
    step.tx.index_remove(step.index(Index.HELD_NODES), node)
    # The cluster's queue drops what waits for a held node, so as not to pass over it again and again.
    for rank, incident_id in step.tx.index_entries(step.index(Index.QUEUE, node)):
        step.tx.index_add(step.index(Index.QUEUE), incident_id, rank)
    step.tx.start_later(step.task(Task.QUEUE))
    upkeep.keep_up(step)


def _enter(step: Step, held: HeldNode, phase: HoldPhase) -> None:
    _count(step, held, -1)
    held.phase = phase
    _count(step, held, 1)
    step.put(HELD_NODES, held.hold.node, held)


def _count(step: Step, held: HeldNode, change: int) -> None:
    step.tx.measure(metrics.HELD_NODES, change, "attempt" if held.phase is HoldPhase.ATTEMPT else "after")


def _task(step: Step, held: HeldNode) -> str:
    return step.task(Task.NODE, held.hold.node)


def _publish(step: Step, held: HeldNode, reason: str, message: str, *, still_held: bool = True) -> None:
    condition = Condition(
        type=ConditionType.NODE_HELD,
        status="True" if still_held else "False",
        reason=reason,
        message=message,
        last_transition_time=step.now,
    ).following(held.condition)
    if condition != held.condition:
        held.condition = condition
        step.put(HELD_NODES, held.hold.node, held)
        resource = node_resource(held.hold.node)
        step.tx.publish(ConditionChanged(cluster=step.cluster, resource=resource, condition=condition))
