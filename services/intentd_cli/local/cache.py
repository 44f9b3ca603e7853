"""The user's cache of downloaded programs, shared by concurrent callers."""

import fcntl
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from intentd_cli.local.errors import LocalStackError


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "intentd"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the folder for `name`, calling `fill` on it unless an earlier call has finished.

    The folder is filled in place, since conda packages embed their own path. A marker written last
    tells a finished folder from one that an interrupted caller left behind.
    """
    slug = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40]
    folder = cache_dir() / f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    finished = folder / ".finished"
    if finished.exists():
        return folder
    try:
        with exclusively(folder.with_suffix(".lock"), waiting=f"Waiting for another install of {name} ..."):
            if not finished.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                finished.touch()
    except OSError as error:
        raise LocalStackError(
            f"can't install {name} in {folder}: {error}. Set XDG_CACHE_HOME to a folder you can write to."
        ) from error
    return folder


@contextmanager
def exclusively(lock_file: Path, *, waiting: str) -> Iterator[None]:
    """Hold a lock across processes, saying `waiting` if another has it."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(waiting)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
