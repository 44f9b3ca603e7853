"""Operations, their outcomes and the rollouts that they release."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import Field

from intentd.events.base import Model, Output, Topic
from intentd.events.intents import CONTROL_PLANE, node_pool_resource

RECOVERY_ATTEMPT = "RecoveryAttempt"


def operation_uid(cluster: str, origin: str, name: str) -> str:
    """`origin` is the intent's topic, or "attempts" for a recovery attempt."""
    return f"{cluster}/{origin}/{name}"


class Status(StrEnum):
    ACCEPTED = "Accepted"
    UPDATING = "Updating"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELED = "Canceled"

    @property
    def ended(self) -> bool:
        return self is not Status.ACCEPTED and self is not Status.UPDATING


class ErrorCode(StrEnum):
    INVALID_REQUEST_CONTENT = "InvalidRequestContent"
    NOT_FOUND = "NotFound"
    CONFLICT = "Conflict"
    RESOLUTION_TIMED_OUT = "ResolutionTimedOut"
    RESOLVER_UNAVAILABLE = "ResolverUnavailable"
    ROLLOUT_FAILED = "RolloutFailed"
    ROLLOUT_TIMED_OUT = "RolloutTimedOut"
    DRAIN_TIMED_OUT = "DrainTimedOut"
    JOB_FAILED = "JobFailed"
    JOB_MISSING = "JobMissing"
    JOB_OVERDUE = "JobOverdue"
    FAULT_PERSISTS = "FaultPersists"
    EXECUTOR_UNAVAILABLE = "ExecutorUnavailable"
    EXPIRED = "Expired"
    INTERNAL_ERROR = "InternalError"
    CANCELED = "Canceled"


_RETRYABLE = frozenset(
    {
        ErrorCode.RESOLUTION_TIMED_OUT,
        ErrorCode.RESOLVER_UNAVAILABLE,
        ErrorCode.ROLLOUT_FAILED,
        ErrorCode.ROLLOUT_TIMED_OUT,
    }
)


class ErrorDetail(Model):
    code: str
    message: str


class OperationError(Model):
    code: str = Field(description="Ignore codes that you don't know.")
    message: str
    details: list[ErrorDetail] = Field(default_factory=list)
    retryable: bool = Field(False, description="The same request under a new id may work.")

    @classmethod
    def of(cls, code: ErrorCode, message: str, *details: ErrorDetail, retryable: bool = False) -> Self:
        return cls(
            code=code.value, message=message, details=list(details), retryable=retryable or code in _RETRYABLE
        )


class OperationFacts(Model):
    """What an operation and a service's report on it both say."""

    name: str
    uid: str
    kind: str
    start_time: datetime
    generation: int | None = Field(None, description="Counts the version operations on a resource.")
    fingerprint: str | None = Field(None, description="Of the intent's data: equal for a retry.")
    error: OperationError | None = None
    resolved_version: str | None = None
    image: str | None = Field(None, description="The resolved version's release image, if known.")
    incidents: list[str] | None = Field(None, description="What an approval covers; a long list is cut.")
    incident_count: int | None = Field(None, description="How many incidents an approval covers.")
    actor: str | None = None
    comment: str | None = None
    labels: dict[str, str] | None = None


class VersionRequest(Model):
    node_pool: str | None = Field(None, description="Absent for the control plane.")
    version: str
    channel_group: str
    accept_risks: list[str]
    rollout_timeout_seconds: int
    not_after: datetime | None = None


class Operation(Output, OperationFacts):
    resource: str | None = None
    status: Status
    message: str | None = Field(None, description="What an open operation waits for.")
    end_time: datetime | None = None
    request: VersionRequest | None = None
    offer_time: datetime | None = Field(None, description="When it reached the head of its queue.")
    rollout_deadline: datetime | None = Field(None, description="Set once its rollout is requested.")

    @property
    def subject(self) -> str:
        return self.uid


class OperationChanged(Operation):
    """An operation, at every change."""

    topic = Topic.OPERATIONS


class OperationEnded(Operation):
    """An operation's one outcome: Succeeded, Failed or Canceled."""

    topic = Topic.OUTCOMES


class Rollout(Output):
    topic = Topic.ROLLOUTS

    operation_id: str
    generation: int
    node_pool: str | None = Field(None, description="Absent for the control plane.")
    version: str
    image: str | None = None
    deadline: datetime

    @property
    def subject(self) -> str:
        return f"{self.cluster}/{node_pool_resource(self.node_pool) if self.node_pool else CONTROL_PLANE}"


class RolloutRequested(Rollout):
    """Roll this version out. Drop revisions that you have passed."""


class RolloutCanceled(Rollout):
    """The operation behind a requested rollout was canceled or timed out."""
