"""Applying and deleting plans. Neither touches an open attempt."""

from intentd.events import ErrorCode, IncidentState
from intentd_recovery_executor import incidents, upkeep, waiting
from intentd_recovery_executor.permissions import why_plan_is_unfit
from intentd_recovery_executor.state import (
    APPROVALS,
    ATTEMPT_STATES,
    PLAN_NAMES,
    PLANS,
    Index,
    Plan,
    PlanName,
)
from intentd_recovery_executor.step import IntentRefused, Step

_APPROVED = (IncidentState.MISSING_FIRMWARE, IncidentState.BLOCKED)
_BETWEEN_ATTEMPTS = (
    IncidentState.MISSING_PLAN,
    IncidentState.WAITING_APPROVAL,
    IncidentState.FAILED,
    *_APPROVED,
)


def apply(step: Step, plan: Plan) -> None:
    if reason := why_plan_is_unfit(step, plan):
        raise IntentRefused(ErrorCode.INVALID_REQUEST_CONTENT, reason)
    before = step.get(PLANS, plan.device_id)
    if before and before.name != plan.name:
        raise IntentRefused(
            ErrorCode.CONFLICT,
            f"plan {before.name} already covers device {plan.device_id}; edit or delete it",
        )
    if (named := step.get(PLAN_NAMES, plan.name)) and named.device_id != plan.device_id:
        delete(step, plan.name)

    step.put(PLANS, plan.device_id, plan)
    step.put(PLAN_NAMES, plan.name, PlanName(device_id=plan.device_id))
    step.tx.index_add(step.index(Index.PLANS), plan.device_id)
    upkeep.keep_up(step)
    if before is None or _what_runs(before) != _what_runs(plan):
        _settle(step, plan.device_id)


def delete(step: Step, name: str) -> None:
    named = step.get(PLAN_NAMES, name)
    if named is None:
        raise IntentRefused(ErrorCode.NOT_FOUND, f"cluster {step.cluster} has no plan {name}; list its plans")
    for state in ATTEMPT_STATES:
        if busy := step.first(Index.INCIDENTS, named.device_id, state):
            message = f"plan {name} has an open attempt on {busy}; wait for it to end"
            raise IntentRefused(ErrorCode.CONFLICT, message)
    step.delete(PLANS, named.device_id)
    step.delete(PLAN_NAMES, name)
    step.tx.index_remove(step.index(Index.PLANS), named.device_id)
    _settle(step, named.device_id)


def _what_runs(plan: Plan) -> object:
    """The part of a plan on which a waiting incident's state can depend."""
    return plan.default_reset_type, plan.image, plan.firmware


def _settle(step: Step, device_id: str) -> None:
    affected = incidents.in_state(step, device_id, *_BETWEEN_ATTEMPTS)
    step.get_all(APPROVALS, {each.approval_id for each in affected if each.approval_id})  # in one read
    for incident in affected:
        waiting.settle(step, incident)
