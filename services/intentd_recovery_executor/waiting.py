"""An incident between attempts. Its state follows from its plan, its approval and its past."""

from intentd.events import IncidentState
from intentd_recovery_executor import incidents
from intentd_recovery_executor.config import REFLASH
from intentd_recovery_executor.permissions import why_cannot_run
from intentd_recovery_executor.selection import cooling_off_until, matches
from intentd_recovery_executor.state import (
    APPROVALS,
    PLANS,
    Approval,
    ApprovalState,
    IncidentRecord,
    Index,
    Plan,
)
from intentd_recovery_executor.step import Step, Task


def needed_type(incident: IncidentRecord, plan: Plan | None) -> str | None:
    if incident.fault == "survivability":
        return REFLASH
    return plan.default_reset_type if plan else None


def why_not_approvable(step: Step, incident: IncidentRecord, plan: Plan, override: str | None) -> str | None:
    needed = needed_type(incident, plan)
    if override and needed == REFLASH:
        return f"{incident.id} needs a reflash, which override can't swap for {override}; leave override out"
    return why_cannot_run(step, plan, override or needed or plan.default_reset_type)


def settle(step: Step, incident: IncidentRecord, note: str = "") -> None:
    """Put an incident with no open attempt in the state that it should have, and publish any change."""
    plan = step.get(PLANS, incident.device_id)
    incident.plan = plan.name if plan else None
    incident.recovery_type, incident.suggested_type = needed_type(incident, plan), None
    approval = _own_approval(step, incident, plan) or _standing_approval(step, incident, plan)
    incident.approval_id, incident.actor = (approval.id, approval.request.actor) if approval else (None, None)
    if approval and approval.request.override:
        incident.recovery_type, incident.suggested_type = approval.request.override, incident.recovery_type

    if approval is None or plan is None:
        state, message = _unapproved(step, incident, plan)
        incidents.update(step, incident, f"{note}; {message}" if note else message, state)
    elif incident.recovery_type == REFLASH and plan.firmware is None:
        message = f"the reflash is approved, but plan {plan.name} has no firmware; add it to the plan"
        incidents.update(step, incident, message, IncidentState.MISSING_FIRMWARE)
    else:
        # Published at the round's end, and only if it hasn't begun by then.
        incidents.move(step, incident, IncidentState.BLOCKED, "approved")
        step.tx.start_later(step.task(Task.ENQUEUED, incident.id))


def cover(step: Step, incident: IncidentRecord, approval: Approval) -> None:
    incident.approved, incident.approval_id = True, approval.id
    incidents.rank(step, incident, approval.rank)
    approval.pending += 1
    step.tx.index_add(step.index(Index.COVERED, approval.id), incident.id)
    save_approval(step, approval)


def uncover(step: Step, incident: IncidentRecord, *, used: bool = False) -> None:
    """Take away the incident's unused approval, if it has one. The approval ends with its last incident."""
    if not incident.approved or incident.approval_id is None:
        return
    approval = step.need(APPROVALS, incident.approval_id)
    incident.approved = False
    approval.pending -= 1
    approval.attempts_begun += used
    step.tx.index_remove(step.index(Index.COVERED, approval.id), incident.id)
    if approval.state is ApprovalState.ACTIVE and not approval.pending and not approval.request.persistent:
        approval.state = ApprovalState.USED if approval.attempts_begun else ApprovalState.LAPSED
    save_approval(step, approval)


def save_approval(step: Step, approval: Approval) -> None:
    active = approval.state is ApprovalState.ACTIVE
    step.put(APPROVALS, approval.id, approval, keep_for=None if active else step.retention)
    if not active:
        step.tx.clear_deadline(step.task(Task.APPROVAL, approval.id))
        step.tx.index_remove(step.index(Index.STANDING), approval.id)


def _own_approval(step: Step, incident: IncidentRecord, plan: Plan | None) -> Approval | None:
    """The approval that it has, unless that was given for something that the incident no longer is."""
    if not incident.approved or incident.approval_id is None:
        return None
    approval = step.need(APPROVALS, incident.approval_id)
    selector = approval.request.selector
    if plan and approval.state is ApprovalState.ACTIVE and (selector is None or matches(selector, incident)):
        return approval
    uncover(step, incident)
    return None


def _standing_approval(step: Step, incident: IncidentRecord, plan: Plan | None) -> Approval | None:
    if plan is None or incident.next_attempt > 1:
        return None
    if until := cooling_off_until(incident, step.now):
        step.tx.set_deadline(step.task(Task.COOL_OFF, incident.id), until)
        return None
    for approval in step.get_all(APPROVALS, step.members(Index.STANDING)):
        request = approval.request
        if (
            request.selector
            and matches(request.selector, incident)
            and not why_not_approvable(step, incident, plan, request.override)
        ):
            cover(step, incident, approval)
            return approval
    return None


def _unapproved(step: Step, incident: IncidentRecord, plan: Plan | None) -> tuple[IncidentState, str]:
    if incident.next_attempt > 1:
        return IncidentState.FAILED, incident.failure
    if plan is None:
        return IncidentState.MISSING_PLAN, f"no plan covers device {incident.device_id}; apply one"
    message = f"the device reports {incident.fault}; {incident.recovery_type} needs an approval"
    if cooling_off_until(incident, step.now):
        message += ", and no persistent one counts within 24 hours of the device's last attempt"
    return IncidentState.WAITING_APPROVAL, message
