"""`intentd run`."""

import asyncio
from typing import Annotated, Literal

import typer

from intentd.logs import configure_logs
from intentd.metrics import SERVICES
from intentd.runtime.process import run_process
from intentd_cli.connections import command_settings
from intentd_cli.services import builder

ServiceName = Literal["version-resolver", "operation-tracker", "recovery-executor", "all"]


def run(service: Annotated[ServiceName, typer.Argument(help="One service, or all in one process.")]) -> None:
    """Run a service in the foreground. SIGTERM stops it cleanly."""
    settings = command_settings()
    configure_logs(settings.log_level)
    names = SERVICES if service == "all" else (service,)
    asyncio.run(run_process(settings, {name: builder(name) for name in names}))
