"""Keeps a busy consumer from spending its CPU on fetches of one record each.

aiokafka fetches again as soon as it has an answer, and every fetch costs as much as its partitions, however little it
brings. At a moderate load that crowds out the rounds that the records are waiting for. There is no option for this.
"""

import asyncio
import time
from typing import Any

_LONGEST_PAUSE_SECONDS = 0.02


def pace_fetches(consumer: Any) -> None:
    """Each fetch first waits for as long as the thread has worked since the last. So a quick machine barely waits."""
    fetch, worked = consumer._fetcher._proc_fetch_request, time.thread_time()

    async def paced(*request: Any) -> Any:
        nonlocal worked
        before, worked = worked, time.thread_time()
        try:
            await asyncio.sleep(min(worked - before, _LONGEST_PAUSE_SECONDS))
        except asyncio.CancelledError:
            return False  # As aiokafka's own does, and as its `close` expects.
        return await fetch(*request)

    consumer._fetcher._proc_fetch_request = paced
