"""The `intentd` command."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from intentd_cli.errors import FAILED, CommandError
from intentd_cli.output import plain, say

# Name: module in `commands`, what it exports, heading in the help.
COMMANDS = {
    "local": ("local", "local_app", "Set up and run"),
    "check": ("check", "check_app", "Versions"),
}


def build_app(wanted: str | None = None) -> typer.Typer:
    """Imports only the `wanted` command if that is one, since importing them all takes a second."""
    app = typer.Typer(name="intentd", no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name, (module, export, heading) in COMMANDS.items():
        if name == wanted or wanted not in COMMANDS:
            command = getattr(import_module(f"intentd_cli.commands.{module}"), export)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=heading)
            else:
                app.command(name, rich_help_panel=heading)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"intentd {version('intentd')}")
        raise typer.Exit


def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a request for a risky fleet change into exactly one clear outcome.

    Settings come from INTENTD_* variables.
    Exit status: 0 success, 1 refused or failed, 2 wrong usage, 3 something is unreachable.
    """


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="intentd")
    except (CommandError, OSError) as error:
        say(plain("error:", "bold red"), str(error), stderr=True)
        sys.exit(error.status if isinstance(error, CommandError) else FAILED)
