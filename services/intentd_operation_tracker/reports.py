"""Conditions and Job verdicts, applied to the one operation that each names."""

from intentd.deciding import Transaction
from intentd.events import (
    ConditionChanged,
    DeadLetterReason,
    JobVerdict,
    OperationChanged,
    OperationReport,
    Refused,
    Status,
)
from intentd.events.operations import OperationFacts
from intentd_operation_tracker.deadlines import is_allowed
from intentd_operation_tracker.lifecycle import Lifecycle
from intentd_operation_tracker.sources import awaited_sources, merge, read_source, source_name
from intentd_operation_tracker.state import OPERATIONS, Tracked

Report = ConditionChanged | JobVerdict


def on_report(tx: Transaction, lifecycle: Lifecycle, report: Report) -> None:
    named = report.operation
    if named is None:
        return None
    tracked = tx.get(OPERATIONS, named.uid)
    if tracked is None or _has_given_up_its_id(tx, lifecycle, tracked, named):
        tracked = _opened_by(tx, lifecycle, report, named)
    if tracked is None or not _is_news(tracked, report, named):
        return None

    operation = tracked.operation
    shown = (operation.status, operation.message)
    if all(source.revision < report.revision for source in tracked.sources.values()):
        tracked.promised_end = named.deadline or tracked.promised_end
        operation.message = report.message if isinstance(report, JobVerdict) else report.condition.message
    tracked.sources[source_name(report)] = read_source(report)
    operation.resolved_version = named.resolved_version or operation.resolved_version
    operation.image = named.image or operation.image

    status, error = merge(operation, tracked.sources)
    if status.ended:
        return lifecycle.end(tx, tracked, error)
    if operation.request is None:
        operation.status = Status.UPDATING  # An attempt is reported only once it has begun.
    elif operation.rollout_deadline or is_allowed(tracked):
        operation.message = shown[1]
        tx.start_later(operation.uid)
    elif "IntentFailed" in tracked.sources:
        tracked.undecided_since = tracked.undecided_since or tx.now
    lifecycle.update(tx, tracked, publish=(operation.status, operation.message) != shown)


def _has_given_up_its_id(
    tx: Transaction, lifecycle: Lifecycle, tracked: Tracked, named: OperationReport
) -> bool:
    """The executor forgets an id before the tracker does. What it then takes as new is owed an outcome."""
    operation = tracked.operation
    is_past_retention = tx.now - operation.start_time > lifecycle.timeouts.retention
    return operation.status.ended and is_past_retention and named.start_time > operation.start_time


def _is_news(tracked: Tracked, report: Report, named: OperationReport) -> bool:
    operation, name = tracked.operation, source_name(report)
    if operation.status.ended or name not in awaited_sources(operation):
        return False
    if operation.request and (named.generation != operation.generation or operation.offer_time is None):
        return False
    return name not in tracked.sources or tracked.sources[name].revision < report.revision


def _opened_by(
    tx: Transaction, lifecycle: Lifecycle, report: Report, named: OperationReport
) -> Tracked | None:
    """The executor's reports are self-contained, so whichever comes first opens the operation."""
    if named.uid.startswith(f"{report.cluster}/intents/"):
        return None
    # An operation that ended this long ago may be forgotten, and must not get a second outcome.
    if tx.now - named.start_time > lifecycle.timeouts.retention:
        raise Refused(DeadLetterReason.TOO_OLD, f"operation {named.uid} started before retention")
    facts = {name: getattr(named, name) for name in OperationFacts.__struct_fields__ if name != "error"}
    operation = OperationChanged(
        cluster=report.cluster, resource=report.resource, status=Status.ACCEPTED, **facts
    )
    return Tracked(operation=operation, traceparent=tx.traceparent)
