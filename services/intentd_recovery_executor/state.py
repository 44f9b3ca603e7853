"""What the executor stores. Every key starts with the cluster's name and a slash."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import field

from intentd.deciding import Table
from intentd.events import (
    ApplyRecoveryPlan,
    ApproveRecovery,
    Condition,
    DeviceObserved,
    Incident,
    IncidentState,
    Model,
    Verdict,
)
from intentd.events.model import shown
from intentd_recovery_executor.runners.protocol import Hold, JobRef, JobSpec

ATTEMPT_STATES = (IncidentState.DRAINING, IncidentState.IN_PROGRESS, IncidentState.VERIFYING)
CLOSED_STATES = (IncidentState.SUCCEEDED, IncidentState.CLEARED)

Plan = ApplyRecoveryPlan


class PlanName(Model, kw_only=True):
    device_id: str


class Cluster(Model, kw_only=True):
    pause: Condition | None = None
    """RecoveryPaused, as last published."""
    failures_in_a_row: int = 0
    known_loss: datetime | None = None
    """The last loss of state for which this cluster was paused."""
    unsure_of_holds: bool = False
    """From a loss of state until the resume. An unknown hold may then be covering a running Job."""
    upkeep_until: datetime | None = None

    @property
    def paused(self) -> bool:
        return self.pause is not None and self.pause.status == "True"


class Device(Model, kw_only=True):
    report: DeviceObserved
    reported_at: datetime
    removed: bool = False
    incident_id: str | None = None
    """Its open incident."""
    last_attempt_at: datetime | None = None


class Removal(Model, kw_only=True):
    """Keeps a late report from bringing a node or a cluster back."""

    time: datetime


class ApprovalState(StrEnum):
    ACTIVE = "active"
    USED = "used"
    REVOKED = "revoked"
    EXPIRED = "expired"
    LAPSED = "lapsed"
    """Nothing is left for it to cover."""


class Approval(Model, kw_only=True):
    id: str
    request: ApproveRecovery
    state: ApprovalState = ApprovalState.ACTIVE
    sent_at: datetime
    expires_at: datetime | None = None
    rank: int
    """Lower is older, and goes first."""
    pending: int = 0
    """Incidents that it covers and that have yet to begin."""
    attempts_begun: int = 0
    traceparent: str | None = None


class Stage(StrEnum):
    """Where an attempt is, more finely than its incident's state says."""

    PREPARING = "preparing"
    """Holding, draining, then preparing the Job."""
    PAUSED = "paused"
    READY = "ready"
    STARTING = "starting"
    DRAINING_AGAIN = "draining-again"
    """A start was asked for and didn't take, and the last drain is now too old to ask again."""
    VOIDING = "voiding"
    RUNNING = "running"
    VERIFYING = "verifying"


class Attempt(Model, kw_only=True):
    """All that an attempt needs, copied when it began, so that no edit of a plan can reach it."""

    number: int
    stage: Stage = Stage.PREPARING
    began_at: datetime
    start_by: datetime
    hold: Hold
    drains: bool
    namespaces_to_skip: list[str]
    spec: JobSpec
    verify_seconds: int
    comment: str | None = None
    labels: dict[str, str] | None = None
    traceparent: str | None = None

    empty_until: datetime | None = None
    """How long its last drain is trusted. After that the node is drained again before the Job starts."""
    job: JobRef | None = None
    start_asked_at: datetime | None = None
    """Until this is committed, no replica can start the Job."""
    first_job_deadline: datetime | None = None
    job_deadline: datetime | None = None
    job_stall: str = ""
    """The last reason given for no progress. Kubernetes deletes the pod that showed it at the deadline."""
    job_missing: bool = False
    job_stopped: bool = False
    verify_by: datetime | None = None
    canceled_because: str | None = None


class PastJob(Model, kw_only=True):
    name: str
    recovery_type: str
    verdict: Verdict
    message: str
    ended_at: datetime
    exit_code: int | None = None
    output: str = shown("")


class Change(Model, kw_only=True):
    time: datetime
    state: IncidentState
    message: str


class IncidentRecord(Incident, kw_only=True):
    """An incident. It holds all that selecting and publishing it needs, so many can change in one step."""

    cluster: str
    fault: Literal["wedged", "survivability"]
    detail: str | None = None
    node_labels: dict[str, str] = field(default_factory=dict)
    labelled_at: dict[str, datetime] = field(default_factory=dict)
    """By the brokers' clock, for each label that got its value after the incident opened."""
    plan: str | None = None
    opened_at: datetime
    """By the brokers' clock, where a report opened it."""
    earlier_attempt_at: datetime | None = None
    """The device's last attempt before this incident."""
    approved: bool = False
    """It has an unused approval, `approval_id`. Otherwise that names the one last used, if any."""
    rank: int = 0
    attempt: Attempt | None = None
    failure: str = ""
    """Why its last attempt failed."""
    jobs: list[PastJob] = field(default_factory=list)
    """The details of the latest `past_jobs`, oldest first."""
    history: list[Change] = field(default_factory=list)
    """Its latest changes, oldest first."""
    condition: Condition | None = None
    published_digest: str = ""

    @property
    def is_open(self) -> bool:
        return self.state not in CLOSED_STATES

    def public(self) -> Incident:
        return Incident(**{name: getattr(self, name) for name in Incident.__struct_fields__})


class HoldPhase(StrEnum):
    ATTEMPT = "attempt"
    STOPPING = "stopping"
    """The attempt has ended, and its Job isn't known to have stopped. This may need a person."""
    IDLE = "idle"
    """About to pass to the node's next incident, or to be released. After a loss of state, not until the resume."""
    RELEASING = "releasing"


class HeldNode(Model, kw_only=True):
    hold: Hold
    phase: HoldPhase
    since: datetime
    incident_id: str
    job: JobRef | None = None
    """The Job to stop."""
    condition: Condition | None = None
    """NodeHeld, as last published. Its message says what the release waits for."""

    @property
    def is_stuck(self) -> bool:
        """Its attempt is over, and it may take a person to free it."""
        return self.phase is not HoldPhase.ATTEMPT and (
            self.condition is not None and self.condition.reason not in ("Recovering", "Releasing")
        )


class SeenIntent(Model, kw_only=True):
    fingerprint: str


# After the cluster's name, each is keyed by:
CLUSTERS = Table("cluster", Cluster)  # nothing
PLANS = Table("plan", Plan)  # device id
PLAN_NAMES = Table("plan-name", PlanName)  # plan name
DEVICES = Table("device", Device)  # node/PCI address
REMOVALS = Table("removal", Removal)  # node, or nothing for the whole cluster
INCIDENTS = Table("incident", IncidentRecord)  # incident id; closed ones stay until retention ends
APPROVALS = Table("approval", Approval)  # the approving intent's id; ended ones likewise
HELD_NODES = Table("held-node", HeldNode)  # node
SEEN_INTENTS = Table("intent", SeenIntent)  # intent id


class Index(StrEnum):
    """Sorted sets, each per cluster and sometimes per something more. They keep costs independent of size."""

    PLANS = "plans"  # device ids
    DEVICES = "devices"  # node/PCI address; also per node
    INCIDENTS = "incidents"  # open incidents' ids, per device id and state
    QUEUE = "queue"  # blocked incidents' ids by rank; also per node
    STANDING = "standing"  # active persistent approvals' ids by rank
    COVERED = "covered"  # incident ids, per unused approval
    HELD_NODES = "held-nodes"  # nodes, oldest hold first


ALL_CLUSTERS = "clusters"
"""The one index that spans a shard."""
