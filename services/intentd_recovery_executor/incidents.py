"""Storing and publishing an incident. Every change of state goes through `move`."""

import hashlib
from datetime import datetime, timedelta

from intentd import metrics
from intentd.events import (
    RECOVERY_ATTEMPT,
    Condition,
    ConditionChanged,
    ConditionStatus,
    ConditionType,
    IncidentState,
    OperationError,
    OperationReport,
    operation_uid,
)
from intentd_recovery_executor.names import device_resource
from intentd_recovery_executor.state import ATTEMPT_STATES, INCIDENTS, Attempt, Change, IncidentRecord, Index
from intentd_recovery_executor.step import Step

_HISTORY_LENGTH = 50


def in_state(step: Step, device_id: str, *states: IncidentState) -> list[IncidentRecord]:
    ids = [each for state in states for each in step.members(Index.INCIDENTS, device_id, state)]
    return step.get_all(INCIDENTS, ids)


def add(step: Step, incident: IncidentRecord) -> None:
    _file(step, incident)
    save(step, incident)


def save(step: Step, incident: IncidentRecord) -> None:
    step.put(INCIDENTS, incident.id, incident, keep_for=None if incident.is_open else step.retention)


def move(step: Step, incident: IncidentRecord, state: IncidentState, message: str) -> None:
    """Change the state and store it. `publish` then says so."""
    if state is not incident.state:
        _unfile(step, incident)
        incident.state = state
        _file(step, incident)
    incident.message = message
    save(step, incident)


def rank(step: Step, incident: IncidentRecord, place: int) -> None:
    """Give it another place in the queue, which it may already be in."""
    _unfile(step, incident)
    incident.rank = place
    _file(step, incident)


def update(step: Step, incident: IncidentRecord, message: str, state: IncidentState | None = None) -> None:
    move(step, incident, state or incident.state, message)
    publish(step, incident, report(step, incident, incident.attempt) if incident.attempt else None)


def publish(
    step: Step,
    incident: IncidentRecord,
    operation: OperationReport | None = None,
    *,
    reason: str | None = None,
    recovered: bool = False,
) -> None:
    """Publish the device's Recovered condition with the incident, unless nothing in either has changed."""
    status: ConditionStatus = (
        "Unknown" if incident.state in ATTEMPT_STATES else "True" if recovered else "False"
    )
    reason = reason or incident.state.title().replace("-", "")
    public = incident.public()
    content = f"{status} {reason} {operation and operation.deadline} {public.to_json().decode()}"
    digest = hashlib.blake2b(content.encode(), digest_size=12).hexdigest()
    if digest == incident.published_digest:
        return
    incident.published_digest = digest
    incident.condition = Condition(
        type=ConditionType.RECOVERED,
        status=status,
        reason=reason,
        message=incident.message,
        last_transition_time=step.now,
    ).following(incident.condition)
    _remember(step, incident)
    save(step, incident)
    step.tx.publish(
        ConditionChanged(
            cluster=step.cluster,
            resource=device_resource(incident.node, incident.pci_address),
            condition=incident.condition,
            operation=operation,
            incident=public,
        )
    )


def report(
    step: Step, incident: IncidentRecord, attempt: Attempt, error: OperationError | None = None
) -> OperationReport:
    """The attempt as the tracker sees it."""
    name = f"{incident.id}/{attempt.number}"
    latest_end = attempt.verify_by or verdict_due(step, attempt) + timedelta(seconds=attempt.verify_seconds)
    return OperationReport(
        name=name,
        uid=operation_uid(step.cluster, "attempts", name),
        kind=RECOVERY_ATTEMPT,
        start_time=attempt.began_at,
        deadline=latest_end,
        error=error,
        actor=incident.actor,
        comment=attempt.comment,
        labels=attempt.labels,
    )


def verdict_due(step: Step, attempt: Attempt) -> datetime:
    """When a Job with no verdict is missing or overdue. One not yet seen may start as late as `start_by`."""
    own = attempt.first_job_deadline if attempt.job_missing else attempt.job_deadline
    return (own or attempt.start_by + timedelta(seconds=attempt.spec.timeout_seconds)) + step.grace


def _remember(step: Step, incident: IncidentRecord) -> None:
    last = incident.history[-1] if incident.history else None
    if last and (last.state, last.message) == (incident.state, incident.message):
        return
    # A slow drain says something new at each pod. Its first and latest words are enough.
    if [change.state for change in incident.history[-2:]] == [incident.state] * 2:
        incident.history.pop()
    change = Change(time=step.now, state=incident.state, message=incident.message)
    incident.history = [*incident.history, change][-_HISTORY_LENGTH:]


def _indexes(step: Step, incident: IncidentRecord) -> list[str]:
    indexes = [step.index(Index.INCIDENTS, incident.device_id, incident.state)]
    if incident.state is IncidentState.BLOCKED:
        indexes += [step.index(Index.QUEUE), step.index(Index.QUEUE, incident.node)]
    return indexes


def _file(step: Step, incident: IncidentRecord) -> None:
    if incident.is_open:
        step.tx.measure(metrics.INCIDENTS, 1, incident.state)
        for index in _indexes(step, incident):
            step.tx.index_add(index, incident.id, incident.rank)


def _unfile(step: Step, incident: IncidentRecord) -> None:
    if incident.is_open:
        step.tx.measure(metrics.INCIDENTS, -1, incident.state)
        for index in _indexes(step, incident):
            step.tx.index_remove(index, incident.id)
