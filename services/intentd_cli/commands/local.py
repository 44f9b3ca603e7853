"""`intentd local`: a Kafka and a Redis to develop against."""

from pathlib import Path
from typing import Annotated

import typer

from intentd_cli.local.stack import LocalStack, default_folder
from intentd_cli.output import JsonOption, print_json, say

local_app = typer.Typer(help="Start or stop a real Kafka and Redis on loopback.", no_args_is_help=True)

FolderOption = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        file_okay=False,
        help="Where data and logs are kept.",
        show_default="~/.local/state/intentd/local",
    ),
]


@local_app.command()
def up(folder: FolderOption = None, as_json: JsonOption = False) -> None:
    """Start both in the background, and print the variables that reach them.

    To set those in your shell: eval "$(intentd local up)"
    """
    stack = LocalStack(folder or default_folder())
    say(f"Starting Kafka and Redis in {stack.folder} ...", stderr=True)
    stack.up(detach=True)
    if as_json:
        print_json(stack.variables)
        return
    for name, value in stack.variables.items():
        print(f"export {name}={value}")
    say("Both are up. With those variables set, run `intentd init`, then `intentd run all`.", stderr=True)


@local_app.command()
def down(folder: FolderOption = None, as_json: JsonOption = False) -> None:
    """Stop both. Their data stays for the next `up`."""
    stack = LocalStack(folder or default_folder())
    stopped = stack.down()
    if as_json:
        print_json({"stopped": stopped})
    elif stopped:
        say(f"Stopped {' and '.join(stopped)}. The data stays in {stack.folder}.")
    else:
        say(f"Nothing is running in {stack.folder}.")
