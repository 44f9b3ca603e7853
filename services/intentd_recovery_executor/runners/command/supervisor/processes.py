"""Finding a command's processes by what they are now, never by a remembered pid.

This needs Linux's /proc. Elsewhere nothing is found, and only the process group is killed.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

JOB_VARIABLE = "RECOVERY_JOB_UID"
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep descendants below this process even when their own parent exits."""
    if sys.platform == "linux":
        with suppress(ImportError):  # Python can be built without ctypes
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, stat in _read_each("stat"):
        # The program's name, in brackets, can hold anything. The state and the parent follow it.
        if fields := stat.rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def of_job(uid: str) -> Iterator[int]:
    """Find a Job's processes without its supervisor, by the variable that they inherit."""
    mark = f"{JOB_VARIABLE}={uid}".encode()
    return (pid for pid, environment in _read_each("environ") if mark in environment.split(b"\0"))


def send(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _read_each(name: str) -> Iterator[tuple[int, bytes]]:
    with suppress(FileNotFoundError), os.scandir("/proc") as entries:
        for entry in entries:
            if entry.name.isdigit():
                # pathlib would slow the supervisor's start-up.
                with suppress(OSError), open(f"{entry.path}/{name}", "rb") as file:  # noqa: PTH123
                    yield int(entry.name), file.read()
