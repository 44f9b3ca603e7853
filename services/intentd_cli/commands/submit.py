"""`intentd submit`: events from a file."""

import json
from pathlib import Path
from typing import Annotated

import typer

from intentd_cli.event_files import read_submissions
from intentd_cli.options import TimeoutOption, WaitOption
from intentd_cli.output import JsonOption, print_json
from intentd_cli.sending import deliver


def submit(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="JSON, JSON Lines or YAML. - is standard input.")
    ],
    wait: WaitOption = False,
    timeout_seconds: TimeoutOption = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Check the file, print the events as they would go, send nothing."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Send events from a file, each to its topic. If one is bad, none is sent."""
    submissions = read_submissions(file)
    if dry_run:
        for submission in submissions:
            print_json(json.loads(submission.value))
    else:
        wait = wait or timeout_seconds is not None
        deliver(submissions, wait=wait, timeout_seconds=timeout_seconds, as_json=as_json)
