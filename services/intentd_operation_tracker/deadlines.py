"""The one deadline of an open operation, and the error with which it ends the operation."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from intentd.events import ErrorCode, OperationError, Status
from intentd.times import rfc3339
from intentd_operation_tracker.state import Tracked


@dataclass(frozen=True)
class Timeouts:
    resolution: timedelta
    pickup: timedelta
    retention: timedelta


def next_deadline(tracked: Tracked, timeouts: Timeouts) -> tuple[datetime, ErrorCode] | None:
    """None only for an operation queued behind another, which has one."""
    operation = tracked.operation
    if operation.request is None:
        return (
            tracked.promised_end or operation.start_time
        ) + timeouts.pickup, ErrorCode.EXECUTOR_UNAVAILABLE
    if operation.rollout_deadline:
        # The resolver times the rollout, since only it can see that an observation is still unread.
        return operation.rollout_deadline + timeouts.pickup, ErrorCode.RESOLVER_UNAVAILABLE

    deadlines = []
    if operation.request.not_after:
        deadlines.append((operation.request.not_after, ErrorCode.EXPIRED))
    if is_allowed(tracked):
        pass  # Its rollout is requested at the end of this round.
    elif tracked.undecided_since:
        deadlines.append((tracked.undecided_since + timeouts.resolution, ErrorCode.RESOLUTION_TIMED_OUT))
    elif operation.offer_time:
        deadlines.append((operation.offer_time + timeouts.pickup, ErrorCode.RESOLVER_UNAVAILABLE))
    return min(deadlines, default=None)


def is_allowed(tracked: Tracked) -> bool:
    verdict = tracked.sources.get("IntentFailed")
    return verdict is not None and verdict.status is Status.SUCCEEDED


def timeout_error(tracked: Tracked, at: datetime, code: ErrorCode, timeouts: Timeouts) -> OperationError:
    match code:
        case ErrorCode.EXPIRED:
            message = f"notAfter ({rfc3339(at)}) passed before the rollout was requested"
        case ErrorCode.RESOLUTION_TIMED_OUT:
            message = (
                f"no decision within {timeouts.resolution.total_seconds():g} s: {tracked.operation.message}"
            )
        case ErrorCode.RESOLVER_UNAVAILABLE:
            message = f"version-resolver had not answered by {rfc3339(at)}: check that it is running"
        case _:
            message = f"recovery-executor had not reported the attempt's end by {rfc3339(at)}: check the node"
    return OperationError.of(code, message)
