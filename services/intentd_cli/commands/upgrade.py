"""`intentd upgrade` and `intentd cancel`."""

import asyncio
from typing import Annotated

import typer

from intentd.events import CancelOperation, SetControlPlaneVersion, SetNodePoolVersion, Topic
from intentd_cli.errors import WRONG_USAGE, CommandError
from intentd_cli.lookups import find_operation
from intentd_cli.options import (
    PROMPT_ANSWER_SECONDS,
    ActorOption,
    ClusterArgument,
    ClusterOption,
    CommentOption,
    IdOption,
    TimeoutOption,
    WaitOption,
    actor_or_login,
    key_values,
)
from intentd_cli.output import JsonOption
from intentd_cli.sending import deliver, intent


def upgrade(
    cluster: ClusterArgument,
    version: Annotated[
        str, typer.Option("--to", metavar="VERSION", help="X.Y.Z, or X.Y for a control plane.")
    ],
    pool: Annotated[str | None, typer.Argument(metavar="[POOL]", help="Left out: the control plane.")] = None,
    channel_group: Annotated[
        str, typer.Option(metavar="GROUP", help="Such as stable, fast or eus.")
    ] = "stable",
    accept_risk: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A risk to take. Repeats.")
    ] = None,
    rollout_timeout: Annotated[
        int | None, typer.Option(metavar="SECONDS", help="For the rollout to finish.", show_default="6 hours")
    ] = None,
    not_after: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Expire if no rollout was requested by then (RFC 3339)."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For the record. Repeats.")
    ] = None,
    intent_id: IdOption = None,
    actor: ActorOption = None,
    comment: CommentOption = None,
    wait: WaitOption = False,
    timeout_seconds: TimeoutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask for a version on a node pool or a control plane."""
    submission = intent(
        SetControlPlaneVersion if pool is None else SetNodePoolVersion,
        intent_id,
        cluster=cluster,
        nodePool=pool,
        version=version,
        channelGroup=channel_group,
        acceptRisks=accept_risk or None,
        rolloutTimeoutSeconds=rollout_timeout,
        notAfter=not_after,
        labels=key_values("--label", label),
        actor=actor_or_login(actor),
        comment=comment,
    )
    wait = wait or timeout_seconds is not None
    deliver([submission], wait=wait, timeout_seconds=timeout_seconds, as_json=as_json)


def cancel(
    operation: Annotated[str, typer.Argument(metavar="ID", help="The version intent's id, or its uid.")],
    cluster: ClusterOption = None,
    intent_id: IdOption = None,
    actor: ActorOption = None,
    comment: CommentOption = None,
    timeout_seconds: TimeoutOption = PROMPT_ANSWER_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Cancel a version operation that hasn't ended. What was already rolled out stays."""
    if cluster is None or "/" in operation:
        found = asyncio.run(find_operation(operation, cluster))
        if found.uid.split("/")[1] != Topic.INTENTS:
            message = f"{found.uid} is about recovery: see `intentd recovery revoke` and `pause`."
            raise CommandError(message, WRONG_USAGE)
        cluster, operation = found.cluster, found.name
    submission = intent(
        CancelOperation,
        intent_id,
        cluster=cluster,
        operationId=operation,
        actor=actor_or_login(actor),
        comment=comment,
    )
    deliver([submission], wait=True, timeout_seconds=timeout_seconds, as_json=as_json)
