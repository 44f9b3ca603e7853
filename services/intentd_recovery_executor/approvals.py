"""Giving an approval, and ending one before it is used."""

from datetime import datetime, timedelta

from intentd.events import ApproveRecovery, ErrorCode, Event, IncidentState, Selector
from intentd.times import rfc3339
from intentd_recovery_executor import incidents, waiting
from intentd_recovery_executor.config import REFLASH
from intentd_recovery_executor.permissions import why_nothing_runs, why_type_cannot_run
from intentd_recovery_executor.selection import covers
from intentd_recovery_executor.state import (
    APPROVALS,
    DEVICES,
    INCIDENTS,
    PLAN_NAMES,
    PLANS,
    REMOVALS,
    Approval,
    ApprovalState,
    IncidentRecord,
    Index,
)
from intentd_recovery_executor.step import IntentRefused, Step, Task

DEFAULT_LIFETIME = timedelta(hours=24)
MOST_PERSISTENT = 100
"""Each new incident is matched against all of them."""


def approve(step: Step, event: Event[ApproveRecovery]) -> list[str]:
    """Returns the ids of the incidents that it covers."""
    request = event.data
    expires_at = request.expires_at or (None if request.persistent else event.time + DEFAULT_LIFETIME)
    _check(step, event, expires_at)
    covered = _selected(step, event, request.selector) if request.selector else [_named(step, request)]

    approval = Approval(
        id=event.id,
        request=request,
        sent_at=event.logged_at,
        expires_at=expires_at,
        rank=step.tx.next_revision(),
        traceparent=event.traceparent,
    )
    waiting.save_approval(step, approval)
    if expires_at:
        step.tx.set_deadline(step.task(Task.APPROVAL, approval.id), expires_at)
    if request.persistent:
        step.tx.index_add(step.index(Index.STANDING), approval.id, approval.rank)
    for incident in covered:
        waiting.cover(step, incident, approval)
        waiting.settle(step, incident)
    return [incident.id for incident in covered]


def revoke(step: Step, approval_id: str) -> None:
    approval = step.get(APPROVALS, approval_id)
    if approval is None:
        raise IntentRefused(
            ErrorCode.NOT_FOUND, f"cluster {step.cluster} has no approval {approval_id}; list its approvals"
        )
    if approval.state is not ApprovalState.ACTIVE:
        raise IntentRefused(
            ErrorCode.CONFLICT,
            f"approval {approval_id} is already {approval.state}, so nothing is left to revoke",
        )
    end(step, approval, ApprovalState.REVOKED, "was revoked")


def expire(step: Step, approval_id: str) -> None:
    end(step, step.need(APPROVALS, approval_id), ApprovalState.EXPIRED, "expired")


def end(step: Step, approval: Approval, state: ApprovalState, what_happened: str) -> None:
    """Its incidents go back to where they were. Attempts that it began go on."""
    approval.state = state
    waiting.save_approval(step, approval)
    for incident in step.get_all(INCIDENTS, step.members(Index.COVERED, approval.id)):
        waiting.settle(step, incident, f"approval {approval.id} {what_happened}")


def predates_loss(step: Step, sent_at: datetime) -> bool:
    """Then the record of its use, or of its revocation, may be among what was lost."""
    return step.tx.state_lost_at is not None and sent_at <= step.tx.state_lost_at


def _check(step: Step, event: Event[ApproveRecovery], expires_at: datetime | None) -> None:
    request = event.data
    if step.config is None:
        raise _invalid(why_nothing_runs(step))
    if request.override and (reason := why_type_cannot_run(step, request.override)):
        raise _invalid(f"override: {reason}")
    if request.override and request.selector and request.selector.recovery_type == REFLASH:
        raise _invalid(f"override can't swap a reflash for {request.override}; leave override out")
    if expires_at and expires_at <= step.now:
        raise _invalid(f"the approval expired at {rfc3339(expires_at)}, before it was read; send a new one")
    if predates_loss(step, event.logged_at):
        raise _conflict(
            "the approval was sent before state was lost, so it may have been used; send a new one"
        )
    # Reports are read first, so a removal can overtake an approval that it should have ended.
    if (removal := step.get(REMOVALS)) and event.logged_at <= removal.time <= step.now:
        raise _conflict(f"cluster {step.cluster} was removed after the approval was sent")
    # A persistent approval can outlive the memory of its intent's id.
    if (earlier := step.get(APPROVALS, event.id)) and earlier.state is ApprovalState.ACTIVE:
        raise _conflict(f"an approval with the id {event.id} is still active; use another id")
    if request.persistent and len(step.members(Index.STANDING)) >= MOST_PERSISTENT:
        raise _conflict(
            f"the cluster has {MOST_PERSISTENT} persistent approvals, the most it can; revoke one"
        )


def _named(step: Step, request: ApproveRecovery) -> IncidentRecord:
    incident = step.get(INCIDENTS, request.incident_id or "")
    if incident is None:
        message = f"cluster {step.cluster} has no incident {request.incident_id}; list its incidents"
        raise IntentRefused(ErrorCode.NOT_FOUND, message)
    if incident.state not in (IncidentState.WAITING_APPROVAL, IncidentState.FAILED):
        raise _conflict(
            f"{incident.id} is {incident.state}; only a waiting-approval or failed incident can be approved"
        )
    if request.attempt != incident.next_attempt:
        raise _conflict(
            f"the next attempt on {incident.id} is {incident.next_attempt}, not {request.attempt}; "
            f"look at the incident, and approve attempt {incident.next_attempt} if you want it"
        )
    plan = step.get(PLANS, incident.device_id)
    if plan is None:
        raise _conflict(f"no plan covers device {incident.device_id}; apply one, then approve again")
    if reason := waiting.why_not_approvable(step, incident, plan, request.override):
        raise _invalid(reason)
    return incident


def _selected(step: Step, event: Event[ApproveRecovery], selector: Selector) -> list[IncidentRecord]:
    persistent = event.data.persistent
    sent_at = step.now if persistent else event.logged_at
    matched = [
        (each, waiting.why_not_approvable(step, each, step.need(PLANS, each.device_id), event.data.override))
        for each in _candidates(step, selector)
        if covers(selector, each, persistent=persistent, sent_at=sent_at)
    ]
    covered = [incident for incident, obstacle in matched if obstacle is None]
    if covered or persistent:
        return covered
    if obstacle := next((obstacle for _, obstacle in matched), None):
        raise _invalid(obstacle)
    raise IntentRefused(
        ErrorCode.NOT_FOUND,
        "the selector matches no incident that was waiting for approval when it was sent; "
        "approve a failed incident by its id, or use persistent to cover later ones",
    )


def _candidates(step: Step, selector: Selector) -> list[IncidentRecord]:
    if selector.node:
        devices = step.get_all(DEVICES, step.members(Index.DEVICES, selector.node))
        return step.get_all(INCIDENTS, [device.incident_id for device in devices if device.incident_id])
    if selector.plan:
        device_ids = [name.device_id for name in step.get_all(PLAN_NAMES, [selector.plan])]
    else:
        device_ids = step.members(Index.PLANS)
    return [
        incident
        for plan in step.get_all(PLANS, device_ids)
        for incident in incidents.in_state(step, plan.device_id, IncidentState.WAITING_APPROVAL)
    ]


def _invalid(message: str) -> IntentRefused:
    return IntentRefused(ErrorCode.INVALID_REQUEST_CONTENT, message)


def _conflict(message: str) -> IntentRefused:
    return IntentRefused(ErrorCode.CONFLICT, message)
