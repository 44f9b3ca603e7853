"""Recovery intents. Each is acted on once, and told its outcome at once."""

from datetime import timedelta
from typing import Any

from intentd.events import (
    ApplyRecoveryPlan,
    ApproveRecovery,
    Condition,
    ConditionChanged,
    ConditionType,
    DeadLetterReason,
    DeleteRecoveryPlan,
    ErrorCode,
    Event,
    InvalidIntent,
    OperationError,
    OperationReport,
    PauseRecovery,
    Refused,
    ReleaseNode,
    ResumeRecovery,
    RevokeApproval,
    operation_uid,
)
from intentd_recovery_executor import approvals, holds, names, pausing, plans, upkeep
from intentd_recovery_executor.state import SEEN_INTENTS, Index, SeenIntent
from intentd_recovery_executor.step import IntentRefused, Step

MOST_INCIDENTS_LISTED = 1000


def on_intent(step: Step, event: Event[Any]) -> None:
    if seen := step.get(SEEN_INTENTS, event.id):
        if seen.fingerprint != event.fingerprint():
            message = (
                f"id {event.id} was already used in cluster {step.cluster} for another request; use a new id"
            )
            raise Refused(DeadLetterReason.ID_REUSED, message, event.id, step.cluster)
    elif isinstance(event.data, InvalidIntent):
        _answer(step, event, error=event.data.error)
    else:
        try:
            _answer(step, event, covered=_act(step, event))
        except IntentRefused as refusal:
            _answer(step, event, error=refusal.error)


def on_bug(step: Step, event: Event[Any]) -> None:
    if step.get(SEEN_INTENTS, event.id) is None:
        message = "the executor failed on this request and changed nothing; its log has the cause"
        _answer(step, event, error=OperationError.of(ErrorCode.INTERNAL_ERROR, message))


def _act(step: Step, event: Event[Any]) -> list[str] | None:
    match request := event.data:
        case ApplyRecoveryPlan():
            plans.apply(step, request)
        case DeleteRecoveryPlan():
            plans.delete(step, request.name)
        case ApproveRecovery():
            return approvals.approve(step, event)
        case RevokeApproval():
            approvals.revoke(step, request.approval_id)
        case PauseRecovery():
            pausing.pause(step, request.actor, request.comment)
        case ResumeRecovery():
            if approvals.predates_loss(step, event.logged_at):
                raise IntentRefused(ErrorCode.CONFLICT, "this was sent before state was lost; resume again")
            pausing.resume(step, request.actor)
            upkeep.keep_up(step)
        case ReleaseNode():
            holds.release_by_hand(step, request.node, request.actor)
        case _:
            raise TypeError(f"{type(request).__name__} has no handler")
    return None


def _warning(step: Step, event: Event[Any]) -> str | None:
    """A pause may rightly come before the first plan, so a mistyped cluster can't be refused."""
    if isinstance(event.data, PauseRecovery | ResumeRecovery) and not step.first(Index.PLANS):
        return f"cluster {step.cluster} has no recovery plan; check its name"
    return None


def _resource(event: Event[Any]) -> str:
    match request := event.data:
        case ApplyRecoveryPlan() | DeleteRecoveryPlan():
            return f"recoveryPlans/{request.name}"
        case ApproveRecovery():
            return f"approvals/{event.id}"
        case RevokeApproval():
            return f"approvals/{request.approval_id}"
        case ReleaseNode():
            return names.node_resource(request.node)
        case _:
            return names.CLUSTER_RESOURCE


def _answer(
    step: Step, event: Event[Any], *, error: OperationError | None = None, covered: list[str] | None = None
) -> None:
    request = event.data
    # Kept for as long as a repeat could be young enough to be read.
    keep_for = step.retention + max(event.time - step.now, timedelta())
    step.put(SEEN_INTENTS, event.id, SeenIntent(fingerprint=event.fingerprint()), keep_for=keep_for)
    operation = OperationReport(
        name=event.id,
        uid=operation_uid(step.cluster, event.topic, event.id),
        kind=request.kind if isinstance(request, InvalidIntent) else type(request).__name__,
        start_time=event.logged_at,
        fingerprint=event.fingerprint(),
        error=error,
        incidents=None if covered is None else covered[:MOST_INCIDENTS_LISTED],
        incident_count=None if covered is None else len(covered),
        warning=None if error else _warning(step, event),
        actor=request.actor,
        comment=request.comment,
        labels=request.labels,
    )
    condition = Condition(
        type=ConditionType.INTENT_FAILED,
        status="True" if error else "False",
        reason=error.code if error else "Recorded",
        message=error.message if error else "",
        last_transition_time=step.now,
    )
    step.tx.publish(
        ConditionChanged(
            cluster=step.cluster, resource=_resource(event), condition=condition, operation=operation
        )
    )
