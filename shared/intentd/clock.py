"""Wall-clock time. Waiting is left to asyncio, whose loop the simulator replaces."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Protocol


class Clock(Protocol):
    def now(self) -> datetime:
        """The time in UTC. It may jump, and differ between replicas."""


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)


class LoopClock:
    """Follows the running event loop's time from `start`, so it is virtual where the loop is."""

    def __init__(self, start: datetime) -> None:
        self._loop = asyncio.get_running_loop()
        self._origin = start - timedelta(seconds=self._loop.time())

    def now(self) -> datetime:
        return self._origin + timedelta(seconds=self._loop.time())
