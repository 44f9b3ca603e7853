"""What both formats yield, and how they fail."""

from typing import Any, NamedTuple

MAX_FILE_BYTES = 8 * 1024 * 1024


class Entry(NamedTuple):
    line: int
    document: Any


class BadLine(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
