"""Waits between tries."""

import asyncio
import random


class Backoff:
    """Doubles up to a limit, with jitter so that replicas don't try in step."""

    def __init__(self, first_seconds: float = 0.1, longest_seconds: float = 5) -> None:
        self._first_seconds = self._next_seconds = first_seconds
        self._longest_seconds = longest_seconds

    async def wait(self) -> None:
        seconds, self._next_seconds = self._next_seconds, min(2 * self._next_seconds, self._longest_seconds)
        await asyncio.sleep(seconds * random.uniform(0.5, 1))

    def reset(self) -> None:
        self._next_seconds = self._first_seconds
