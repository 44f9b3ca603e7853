"""`intentd status` and `intentd operations`."""

import asyncio
from typing import Annotated

import typer

from intentd.events import Status
from intentd_cli.connections import connected_client
from intentd_cli.lookups import find_operation, list_operations
from intentd_cli.options import ClusterOption, TimeoutOption, WaitOption
from intentd_cli.output import JsonOption, age, print_json, print_table, say
from intentd_cli.sending import report_outcomes
from intentd_cli.views import badge, print_line, print_operation, summary


def status(
    operation: Annotated[str, typer.Argument(metavar="ID", help="The operation's name, or its uid.")],
    cluster: ClusterOption = None,
    wait: WaitOption = False,
    timeout_seconds: TimeoutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one operation."""
    found = asyncio.run(find_operation(operation, cluster))

    async def follow() -> None:
        async with connected_client() as client:
            receipt = await client.attach(found.uid)
            if not (as_json or found.status.ended):
                print_line(found, "  0.0s")
            await report_outcomes(client, [receipt], timeout_seconds, as_json)

    if wait or timeout_seconds is not None:
        asyncio.run(follow())
    elif as_json:
        print_json(found.to_dict())
    else:
        print_operation(found)


def operations(
    cluster: ClusterOption = None,
    statuses: Annotated[
        list[Status] | None, typer.Option("--status", case_sensitive=False, help="Only these. Repeats.")
    ] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that haven't ended.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show this many.", show_default="50; all in JSON")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List operations: open ones first, then the newest."""
    found = [
        each
        for each in asyncio.run(list_operations(cluster))
        if (not statuses or each.status in statuses) and not (only_open and each.status.ended)
    ]
    found.sort(key=lambda each: (not each.status.ended, each.start_time), reverse=True)
    if as_json:
        print_json([each.to_dict() for each in found[:limit]])
        return
    shown = found[: limit or 50]
    print_table(
        ["cluster", "id", "kind", "resource", "status", "age", "message"],
        (
            [
                each.cluster,
                each.name,
                each.kind,
                each.resource,
                badge(each.status),
                age(each.start_time),
                summary(each),
            ]
            for each in shown
        ),
        empty="No operations.",
    )
    if len(shown) < len(found):
        say(f"{len(found) - len(shown)} more; raise --limit to see them.", stderr=True)
