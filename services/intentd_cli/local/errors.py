"""What can go wrong with the local stack."""

from intentd_cli.errors import UNREACHABLE, CommandError


class LocalStackError(CommandError):
    """A program can't be had or won't start. The message is written for the user."""

    def __init__(self, message: str) -> None:
        super().__init__(message, UNREACHABLE)
