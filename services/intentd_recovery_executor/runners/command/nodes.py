"""A folder for each node that was ever held: its latest hold, and a lock that orders its commands."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import BaseModel, ValidationError

from intentd_recovery_executor.runners.command.state_dir import StateDir, make_folder
from intentd_recovery_executor.runners.command.supervisor.folder import Folder, UnreadableFile
from intentd_recovery_executor.runners.protocol import Hold, RunnerUnreachable

_HOLD = "hold.json"
_LOCK_WAIT_SECONDS = 5  # a little more than it takes to kill a command that was cancelled
_LOCK_POLL_SECONDS = 0.02


class LatestHold(BaseModel):
    hold: Hold
    released: bool


class LockedNode:
    def __init__(self, name: str, folder: Folder, lock_fd: int) -> None:
        self.name = name
        self._folder = folder
        self.lock_fd = lock_fd
        self.latest = _latest(folder)

    def record(self, hold: Hold, *, released: bool) -> None:
        # Not in a thread: one that outlived a cancelled call would write after the lock was given up.
        self._folder.save(_HOLD, LatestHold(hold=hold, released=released).model_dump())


@asynccontextmanager
async def lock_node(state_dir: StateDir, cluster: str, node: str) -> AsyncIterator[LockedNode]:
    path = state_dir.node(cluster, node)
    await asyncio.to_thread(make_folder, path)
    give_up_at = time.monotonic() + _LOCK_WAIT_SECONDS
    with Folder(path) as folder:
        while (lock_fd := folder.try_lock()) is None:
            if time.monotonic() > give_up_at:
                raise RunnerUnreachable(f"an earlier command for node {node} is still running")
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        try:
            yield LockedNode(node, folder, lock_fd)
        finally:
            os.close(lock_fd)


def holds_in_place(state_dir: StateDir, cluster: str) -> list[Hold]:
    holds = []
    for path in sorted(state_dir.nodes(cluster).glob(f"*/{_HOLD}")):
        with Folder(path.parent) as folder:
            if (latest := _latest(folder)) and not latest.released:
                holds.append(latest.hold)
    return holds


def _latest(folder: Folder) -> LatestHold | None:
    fields = folder.load(_HOLD)
    try:
        return None if fields is None else LatestHold.model_validate(fields)
    except ValidationError as error:
        raise UnreadableFile(f"{folder.path}/{_HOLD} is damaged: {error.errors()[0]['msg']}") from error
