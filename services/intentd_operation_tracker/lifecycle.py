"""The moves that an operation can make: open, queue, be offered, roll out, end."""

from datetime import timedelta

from intentd import metrics
from intentd.deciding import Transaction
from intentd.events import (
    ErrorCode,
    OperationEnded,
    OperationError,
    Rollout,
    RolloutCanceled,
    RolloutRequested,
    Status,
)
from intentd_operation_tracker.deadlines import Timeouts, next_deadline
from intentd_operation_tracker.sources import status_of
from intentd_operation_tracker.state import OPEN, OPERATIONS, QUEUES, Queue, Tracked, queue_key

MOST_QUEUED = 16


class Lifecycle:
    """Each move stores the operation, publishes it, and leaves it with the right deadline."""

    def __init__(self, timeouts: Timeouts) -> None:
        self.timeouts = timeouts

    def enqueue(self, tx: Transaction, tracked: Tracked) -> None:
        operation = tracked.operation
        key = queue_key(operation.cluster, operation.resource)
        queue = tx.get(QUEUES, key) or Queue()
        if len(queue.uids) >= MOST_QUEUED:
            message = f"{operation.resource} already has {MOST_QUEUED} open operations: wait, or cancel one"
            return self.end(tx, tracked, OperationError.of(ErrorCode.CONFLICT, message, retryable=True))
        operation.generation = queue.generation = queue.generation + 1
        queue.uids.append(operation.uid)
        tx.put(QUEUES, key, queue)
        if len(queue.uids) == 1:
            self._offer(tx, tracked)
        else:
            operation.message = f"queued behind earlier operations on {operation.resource}"
            self.update(tx, tracked)

    def update(self, tx: Transaction, tracked: Tracked, *, publish: bool = True) -> None:
        operation = tracked.operation
        if not _was_published(tracked):
            tx.index_add(OPEN, operation.uid, operation.start_time)
            tx.measure(metrics.OPEN_OPERATIONS, 1, operation.kind)
            publish = True
        if deadline := next_deadline(tracked, self.timeouts):
            tx.set_deadline(operation.uid, deadline[0])
        else:
            tx.clear_deadline(operation.uid)
        if publish:
            tx.traceparent = tracked.traceparent
            tx.publish(operation)
        tx.put(OPERATIONS, operation.uid, tracked)

    def request_rollout(self, tx: Transaction, tracked: Tracked) -> None:
        operation = tracked.operation
        assert operation.request
        operation.status = Status.UPDATING
        operation.rollout_deadline = tx.now + timedelta(seconds=operation.request.rollout_timeout_seconds)
        operation.message = f"waiting for {operation.resolved_version} to be the only active version"
        self.update(tx, tracked)
        tx.publish(_rollout(RolloutRequested, tracked))

    def end(self, tx: Transaction, tracked: Tracked, error: OperationError | None) -> None:
        operation = tracked.operation
        if _was_published(tracked):
            tx.index_remove(OPEN, operation.uid)
            tx.clear_deadline(operation.uid)
            tx.measure(metrics.OPEN_OPERATIONS, -1, operation.kind)
        operation.status, operation.error, operation.message = status_of(error), error, None
        operation.end_time = max(tx.now, operation.start_time)
        tracked.sources = {}
        tx.traceparent = tracked.traceparent
        tx.publish(operation, OperationEnded)
        tx.put(
            OPERATIONS, operation.uid, tracked, expire_after_seconds=self.timeouts.retention.total_seconds()
        )
        _measure_outcome(tx, tracked)
        if operation.rollout_deadline and error and error.code != ErrorCode.ROLLOUT_FAILED:
            tx.publish(_rollout(RolloutCanceled, tracked))
        if operation.request and operation.generation:
            self._dequeue(tx, tracked)

    def _dequeue(self, tx: Transaction, tracked: Tracked) -> None:
        operation = tracked.operation
        key = queue_key(operation.cluster, operation.resource)
        queue = tx.need(QUEUES, key)
        queue.uids.remove(operation.uid)
        tx.put(QUEUES, key, queue)
        if operation.offer_time and queue.uids:
            self._offer(tx, tx.need(OPERATIONS, queue.uids[0]))

    def _offer(self, tx: Transaction, tracked: Tracked) -> None:
        tracked.operation.offer_time = tx.now
        tracked.operation.message = "waiting for version-resolver"
        self.update(tx, tracked)


def _was_published(tracked: Tracked) -> bool:
    return tracked.operation.revision > 0


def _rollout(kind: type[Rollout], tracked: Tracked) -> Rollout:
    operation = tracked.operation
    assert operation.request
    assert operation.generation
    assert operation.resolved_version
    assert operation.rollout_deadline
    return kind(
        cluster=operation.cluster,
        operation_id=operation.name,
        generation=operation.generation,
        node_pool=operation.request.node_pool,
        version=operation.resolved_version,
        image=operation.image,
        deadline=operation.rollout_deadline,
    )


def _measure_outcome(tx: Transaction, tracked: Tracked) -> None:
    operation = tracked.operation
    seconds = max((tx.now - operation.start_time).total_seconds(), 0)
    tx.measure(metrics.OUTCOMES, 1, operation.kind, operation.error.code if operation.error else "Succeeded")
    tx.measure(metrics.TIME_TO_OUTCOME, seconds, operation.kind, operation.status)
