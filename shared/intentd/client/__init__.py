"""A typed async client: submit events, wait for outcomes, follow topics. It needs only Kafka."""

from intentd.client.client import Client, DeadLettered
from intentd.client.submissions import Receipt, Submission
from intentd.errors import Misconfigured, Unavailable
from intentd.events import Refused

__all__ = ["Client", "DeadLettered", "Misconfigured", "Receipt", "Refused", "Submission", "Unavailable"]
