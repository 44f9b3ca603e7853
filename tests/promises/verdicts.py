"""P3 and P4: an outcome blames the right party, and rests on evidence about that very operation."""

from intentd.events import (
    RECOVERY_ATTEMPT,
    ClusterObserved,
    ConditionType,
    ErrorCode,
    InvalidIntent,
    NodePoolObserved,
    RolloutFailed,
)
from tests.promises.evidence import code_of

_UNDECIDED = (ErrorCode.RESOLUTION_TIMED_OUT, ErrorCode.RESOLVER_UNAVAILABLE)
_REPORTED = (
    ErrorCode.INVALID_REQUEST_CONTENT,
    ErrorCode.ROLLOUT_FAILED,
    ErrorCode.ROLLOUT_TIMED_OUT,
    ErrorCode.DRAIN_TIMED_OUT,
    ErrorCode.JOB_FAILED,
    ErrorCode.JOB_MISSING,
    ErrorCode.JOB_OVERDUE,
    ErrorCode.FAULT_PERSISTS,
)


def only_user_errors_are_blamed_on_users(evidence):
    history = evidence.history
    for uid, sent in evidence.intents.items():
        outcome = evidence.outcomes[uid]
        code, is_invalid = code_of(outcome), isinstance(sent.event.data, InvalidIntent)
        if code == ErrorCode.INVALID_REQUEST_CONTENT and uid in history.allowed:
            yield "outage-blamed-on-user", f"{uid}: {outcome.error.message}"
        if code in _UNDECIDED and not outcome.error.retryable:
            yield "outage-blamed-on-user", f"{uid} ended as {code}, which is said not to be retryable"
        if is_invalid and code != ErrorCode.INVALID_REQUEST_CONTENT:
            yield "user-error-let-through", f"{uid} is invalid, but ended as {code}"
        if uid in history.doomed and (code == "Succeeded" or uid in evidence.rollouts):
            yield "user-error-let-through", f"{uid} can't succeed, but was accepted"

        asked_at = sent.event.logged_at if is_invalid else _undecidable_until(evidence, uid, outcome)
        if asked_at and not history.is_prompt(asked_at, outcome.end_time):
            yield "user-error-kept-waiting", f"{uid} could end at {asked_at}, but did at {outcome.end_time}"


def _undecidable_until(evidence, uid, outcome):
    """From when a version request is known to be the user's error, if it is."""
    if rejections := evidence.conditions(uid, ConditionType.INTENT_FAILED, "True"):
        return rejections[0].logged_at
    waits = evidence.conditions(uid, ConditionType.INTENT_FAILED, "Unknown")
    lacks_facts = any(event.data.condition.reason == "AwaitingObservation" for event in waits)
    return outcome.offer_time if uid in evidence.history.doomed and not lacks_facts else None


def no_stale_verdict(evidence):
    for uid, outcome in evidence.outcomes.items():
        sent, code = evidence.intents.get(uid), code_of(outcome)
        if code == "Succeeded":
            for missing in _missing_for_success(evidence, uid, outcome):
                yield "unfounded-success", f"{uid} has no {missing}"
        elif code in _REPORTED and not (sent and isinstance(sent.event.data, InvalidIntent)):
            errors = [event.data.operation.error for event in evidence.reports.get(uid, ())]
            if outcome.error not in errors:
                yield "unfounded-failure", f"no report on {uid} says {code}: {outcome.error.message}"
        if code == ErrorCode.ROLLOUT_FAILED:
            failures = evidence.inputs[outcome.cluster, RolloutFailed]
            if all(failure.event.data.operation_id != outcome.name for failure in failures):
                yield "unfounded-failure", f"nobody said that the rollout of {uid} failed"
    for uid, rollouts in evidence.rollouts.items():
        accepted = evidence.conditions(uid, ConditionType.INTENT_FAILED, "False")
        if all(event.data.operation.resolved_version != rollouts[0].data.version for event in accepted):
            yield "unfounded-rollout", f"{rollouts[0].data.version} was never accepted for {uid}"


def _missing_for_success(evidence, uid, outcome):
    if outcome.kind == RECOVERY_ATTEMPT:
        if all(event.data.verdict != "succeeded" for event in evidence.verdicts[uid]):
            yield "good Job verdict"
        if not evidence.conditions(uid, ConditionType.RECOVERED, "True"):
            yield "Recovered=True"
    elif outcome.kind != "CancelOperation":
        if not evidence.conditions(uid, ConditionType.INTENT_FAILED, "False"):
            yield "IntentFailed=False"
        if outcome.request and not evidence.conditions(uid, ConditionType.ROLLED_OUT, "True"):
            yield "RolledOut=True"
        if outcome.request and not any(
            shows_rolled_out(sent, outcome) for sent in observed(evidence, outcome)
        ):
            yield f"observation of {outcome.resolved_version}"


def observed(evidence, operation):
    """The observations of a version operation's resource."""
    pool = operation.request.node_pool
    if pool is None:
        return evidence.inputs[operation.cluster, ClusterObserved]
    pools = evidence.inputs[operation.cluster, NodePoolObserved]
    return [sent for sent in pools if sent.event.data.node_pool == pool]


def shows_rolled_out(sent, operation):
    return set(sent.event.data.active_versions) == {operation.resolved_version}
