"""What the tracker stores. Its keys are operations' uids, and cluster/resource for queues."""

from datetime import datetime

from msgspec import field

from intentd.deciding import Table
from intentd.events import Model, OperationChanged, OperationError, Status

OPEN = "open"
"""The index of open operations' uids, by start time."""


class Source(Model, kw_only=True):
    """The latest word from one condition type, or from the Job's verdict."""

    status: Status
    revision: int
    error: OperationError | None = None


class Tracked(Model, kw_only=True):
    operation: OperationChanged
    traceparent: str | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    undecided_since: datetime | None = None
    """When the resolver first said that it can't decide yet."""
    promised_end: datetime | None = None
    """The latest time at which the executor will end the attempt."""


class Queue(Model, kw_only=True):
    """A resource's open operations. It is kept when empty, so that generations never start again."""

    generation: int = 0
    uids: list[str] = field(default_factory=list)


OPERATIONS = Table("operation", Tracked)
QUEUES = Table("queue", Queue)


def queue_key(cluster: str, resource: str | None) -> str:
    return f"{cluster}/{resource}"
