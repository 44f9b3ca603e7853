import asyncio
import time
from types import SimpleNamespace

import pytest

from intentd.adapters.kafka.pacing import pace_fetches
from tests.harness.virtual_time import VirtualLoop


@pytest.fixture
def run():
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        yield runner.run


@pytest.fixture
def fetch():
    """It returns the virtual time at which it was sent."""

    async def sent_at():
        return asyncio.get_running_loop().time()

    consumer = SimpleNamespace(_fetcher=SimpleNamespace(_proc_fetch_request=sent_at))
    pace_fetches(consumer)
    return consumer._fetcher._proc_fetch_request


def work(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def test_a_fetch_waits_for_the_work_since_the_last_but_never_long(run, fetch):
    first = run(fetch())
    work(0.003)
    second = run(fetch())
    work(0.05)
    assert second - first >= 0.003
    assert run(fetch()) - second == pytest.approx(0.02, abs=0.001)


def test_a_fetch_that_is_cancelled_while_it_waits_ends_quietly(run, fetch):
    async def cancelled():
        task = asyncio.create_task(fetch())
        await asyncio.sleep(0)
        task.cancel()
        return await task

    assert run(cancelled()) is False
