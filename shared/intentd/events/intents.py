"""Requests to change a version."""

from pydantic import Field

from intentd.events.base import Intent, Topic
from intentd.events.fields import (
    IntentId,
    Keyword,
    ListOf,
    Name,
    PositiveSeconds,
    RequestedVersion,
    Text,
    Time,
)

CONTROL_PLANE = "controlPlane"


def node_pool_resource(node_pool: str) -> str:
    return f"nodePools/{node_pool}"


class VersionIntent(Intent):
    topic = Topic.INTENTS

    version: RequestedVersion
    channel_group: Keyword = "stable"
    accept_risks: ListOf[Text] = Field(default_factory=list, description="Risks to take, by name.")
    rollout_timeout_seconds: PositiveSeconds = 21600
    not_after: Time | None = Field(None, description="Expire if no rollout was requested by then.")

    @property
    def resource(self) -> str:
        raise NotImplementedError


class SetNodePoolVersion(VersionIntent):
    """Move a node pool to a version X.Y.Z."""

    node_pool: Name

    @property
    def resource(self) -> str:
        return node_pool_resource(self.node_pool)


class SetControlPlaneVersion(VersionIntent):
    """Move the control plane to a line X.Y or a version X.Y.Z."""

    @property
    def resource(self) -> str:
        return CONTROL_PLANE


class CancelOperation(Intent):
    """Cancel a version intent that has not ended."""

    topic = Topic.INTENTS

    operation_id: IntentId
