"""`intentd watch`: changes as they happen."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

import typer

from intentd.events import TYPE_PREFIX, ConditionChanged, DeadLetter, OperationChanged, OperationEnded
from intentd_cli.connections import connected_client
from intentd_cli.options import ClusterOption
from intentd_cli.output import JsonOption, print_json, say
from intentd_cli.views import print_line

_Watched = OperationChanged | OperationEnded | ConditionChanged | DeadLetter


def watch(
    cluster: ClusterOption = None,
    outcomes: Annotated[bool, typer.Option("--outcomes", help="Only how operations end.")] = False,
    conditions: Annotated[bool, typer.Option("--conditions", help="Also conditions and incidents.")] = False,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with all that Kafka holds.")
    ] = False,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print operations' changes and dead letters as they happen, until Ctrl-C."""
    kinds: list[type[_Watched]] = [OperationEnded] if outcomes else [OperationChanged, DeadLetter]
    if conditions:
        kinds.append(ConditionChanged)

    async def follow() -> None:
        async with (
            connected_client() as client,
            client.follow(*kinds, cluster=cluster, from_start=from_start) as outputs,
        ):
            say(f"Watching {cluster or 'all clusters'} ...", stderr=True)
            printed = 0
            async for output in outputs:
                if as_json:
                    print_json({"type": TYPE_PREFIX + type(output).__name__, "data": output.to_dict()})
                else:
                    print_line(output, "" if from_start else f"{datetime.now(UTC):%H:%M:%SZ}")
                printed += 1
                if printed == count:
                    return

    asyncio.run(follow())
