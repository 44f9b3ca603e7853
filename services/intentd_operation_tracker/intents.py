"""Intents that the tracker reads itself: version changes and cancels."""

from typing import Any

from intentd.deciding import Transaction
from intentd.events import (
    CancelOperation,
    DeadLetterReason,
    ErrorCode,
    Event,
    InvalidIntent,
    OperationChanged,
    OperationError,
    Refused,
    SetNodePoolVersion,
    Status,
    Topic,
    VersionIntent,
    VersionRequest,
    operation_uid,
)
from intentd_operation_tracker.lifecycle import Lifecycle
from intentd_operation_tracker.state import OPERATIONS, Tracked


def intent_uid(cluster: str, intent_id: str) -> str:
    return operation_uid(cluster, Topic.INTENTS, intent_id)


def on_intent(tx: Transaction, lifecycle: Lifecycle, event: Event[Any]) -> None:
    if earlier := tx.get(OPERATIONS, intent_uid(event.cluster, event.id)):
        if earlier.operation.fingerprint == event.fingerprint():
            return
        message = f"id {event.id} already names a {earlier.operation.kind} with other data: use a new id"
        raise Refused(DeadLetterReason.ID_REUSED, message)

    tracked = new_operation(event)
    match event.data:
        case InvalidIntent() as invalid:
            lifecycle.end(tx, tracked, invalid.error)
        case CancelOperation() as cancel:
            lifecycle.end(tx, tracked, _cancel(tx, lifecycle, event.id, cancel))
        case VersionIntent() as intent:
            tracked.operation.resource = intent.resource
            tracked.operation.request = _request_in(intent)
            lifecycle.enqueue(tx, tracked)


def new_operation(event: Event[Any]) -> Tracked:
    intent = event.data
    operation = OperationChanged(
        name=event.id,
        uid=intent_uid(event.cluster, event.id),
        cluster=event.cluster,
        kind=intent.kind if isinstance(intent, InvalidIntent) else type(intent).__name__,
        status=Status.ACCEPTED,
        start_time=event.logged_at,
        actor=intent.actor,
        comment=intent.comment,
        labels=intent.labels,
        fingerprint=event.fingerprint(),
    )
    return Tracked(operation=operation, traceparent=event.traceparent)


def _request_in(intent: VersionIntent) -> VersionRequest:
    return VersionRequest(
        node_pool=intent.node_pool if isinstance(intent, SetNodePoolVersion) else None,
        version=intent.version,
        channel_group=intent.channel_group,
        accept_risks=intent.accept_risks,
        rollout_timeout_seconds=intent.rollout_timeout_seconds,
        not_after=intent.not_after,
    )


def _cancel(
    tx: Transaction, lifecycle: Lifecycle, cancel_id: str, cancel: CancelOperation
) -> OperationError | None:
    name = cancel.operation_id
    target = tx.get(OPERATIONS, intent_uid(cancel.cluster, name))
    if target is None:
        return OperationError.of(ErrorCode.NOT_FOUND, f"cluster {cancel.cluster} has no operation {name}")
    if target.operation.status.ended:
        return OperationError.of(ErrorCode.CONFLICT, f"{name} has already ended as {target.operation.status}")
    by = f"{cancel.actor} ({cancel_id})" if cancel.actor else cancel_id
    lifecycle.end(tx, target, OperationError.of(ErrorCode.CANCELED, f"canceled by {by}"))
    return None
