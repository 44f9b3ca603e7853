"""What the resolver and the executor report: conditions and Job verdicts. Also dead letters."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from intentd.events.base import Model, Output, Topic
from intentd.events.operations import OperationFacts

ConditionStatus = Literal["True", "False", "Unknown"]
Verdict = Literal["succeeded", "failed", "missing", "overdue"]


class ConditionType(StrEnum):
    INTENT_FAILED = "IntentFailed"
    ROLLED_OUT = "RolledOut"
    RECOVERED = "Recovered"
    NODE_HELD = "NodeHeld"
    RECOVERY_PAUSED = "RecoveryPaused"


class Condition(Model):
    type: str
    status: ConditionStatus
    reason: str
    message: str = ""
    observed_generation: int = 0
    last_transition_time: datetime

    def following(self, previous: Self | None) -> Self:
        """This condition as the successor of `previous`: its time moves only if its status did."""
        if previous is None or previous.status != self.status:
            return self
        return self.model_copy(update={"last_transition_time": previous.last_transition_time})


class OperationReport(OperationFacts):
    """The operation that a condition or verdict is about. It holds enough to open that operation."""

    deadline: datetime | None = Field(None, description="The latest time at which an attempt can end.")


class IncidentState(StrEnum):
    MISSING_PLAN = "missing-plan"
    WAITING_APPROVAL = "waiting-approval"
    MISSING_FIRMWARE = "missing-firmware"
    BLOCKED = "blocked"
    DRAINING = "draining"
    IN_PROGRESS = "in-progress"
    VERIFYING = "verifying"
    FAILED = "failed"
    SUCCEEDED = "succeeded"
    CLEARED = "cleared"


class Incident(Model):
    id: str
    node: str
    pci_address: str
    device_id: str
    state: IncidentState
    message: str = ""
    recovery_type: str | None = None
    suggested_type: str | None = Field(None, description="The type before any override.")
    next_attempt: int = 1
    job: str | None = None
    past_jobs: list[str] = Field(default_factory=list)
    approval_id: str | None = None
    actor: str | None = None


class ConditionChanged(Output):
    """Something in a resource's condition, or in its incident, changed."""

    topic = Topic.CONDITIONS

    resource: str
    condition: Condition
    operation: OperationReport | None = None
    incident: Incident | None = None

    @property
    def subject(self) -> str:
        return f"{self.cluster}/{self.resource}"


class JobVerdict(Output):
    """How a recovery attempt's Job ended."""

    topic = Topic.JOB_VERDICTS

    resource: str
    operation: OperationReport
    incident_id: str
    attempt: int
    job: str
    verdict: Verdict
    message: str = ""

    @property
    def subject(self) -> str:
        return f"{self.cluster}/{self.resource}"


class DeadLetterReason(StrEnum):
    UNREADABLE = "Unreadable"
    TOO_LARGE = "TooLarge"
    TOO_DEEP = "TooDeep"
    INVALID = "Invalid"
    WRONG_TOPIC = "WrongTopic"
    TOO_OLD = "TooOld"
    IN_THE_FUTURE = "InTheFuture"
    ID_REUSED = "IdReused"
    INTERNAL_ERROR = "InternalError"


class DeadLetter(Output):
    """A record that was not acted on, and why."""

    topic = Topic.DEAD_LETTERS

    cluster: str = Field("", description="Empty if it could not be read.")
    reason: str
    message: str
    origin_topic: str = Field(alias="topic")
    partition: int
    offset: int
    event_id: str | None = None
    original: str = Field(description="The record's value in base64, cut at 64 KiB.")
    truncated: bool = False
    headers: dict[str, str] = Field(default_factory=dict, description="Its CloudEvents headers.")

    @property
    def subject(self) -> str:
        return f"{self.cluster}/deadLetters/{self.origin_topic}/{self.partition}/{self.offset}"
