"""Waiting on a runner, as the executor does: by asking again."""

import asyncio
import inspect
import time
from datetime import UTC, datetime, timedelta


async def until(look, accept=bool, limit_seconds=60):
    """Call `look`, which may be a coroutine function, until `accept` likes what it returns."""
    give_up_at = time.monotonic() + limit_seconds
    while True:
        seen = look()
        if inspect.isawaitable(seen):
            seen = await seen
        if accept(seen):
            return seen
        assert time.monotonic() < give_up_at, f"gave up waiting; last saw {seen!r}"
        await asyncio.sleep(0.03)


async def until_phase(runner, job, phase):
    return await until(lambda: runner.inspect(job), lambda status: status.phase == phase)


async def until_stopped(runner, job):
    return await until(lambda: runner.stop(job), lambda status: status.stopped)


def in_an_hour():
    return datetime.now(UTC) + timedelta(hours=1)
