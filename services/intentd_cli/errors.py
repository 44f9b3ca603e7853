"""Exit statuses, and the error that ends a command with one."""

FAILED = 1
WRONG_USAGE = 2
UNREACHABLE = 3


class CommandError(Exception):
    """An expected error: its message is printed, with no traceback."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


class NotFound(CommandError):
    """The stored state has nothing by that name."""
