"""Reads the services' output topics, outside any consumer group."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncGenerator, Mapping

from intentd.errors import Unavailable
from intentd.events import Output, Refused, Topic, decode_output
from intentd.log import Log, Partition, Record
from intentd.times import from_micros

_STALL_SECONDS = 30


class PassedRevisions:
    """Tells repeats from news. It remembers the subjects last heard of, so its memory is bounded."""

    def __init__(self, subjects: int = 100_000) -> None:
        self._most = subjects
        self._latest: OrderedDict[str, int] = OrderedDict()

    def is_new(self, data: Output) -> bool:
        if data.revision <= self._latest.get(data.subject, -1):
            return False
        self._latest[data.subject] = data.revision
        self._latest.move_to_end(data.subject)
        if len(self._latest) > self._most:
            self._latest.popitem(last=False)
        return True


async def read_outputs(
    log: Log,
    starts: Mapping[Partition, int],
    *,
    ends: Mapping[Partition, int] | None = None,
    for_seconds: float | None = None,
) -> AsyncGenerator[Output, None]:
    """Reads up to `ends`, or `for_seconds`, or for ever. Only with `ends` is silence an outage.

    It skips what it can't read, as consumers are asked to.
    """
    unfinished = {partition for partition in starts if ends is None or starts[partition] < ends[partition]}
    if not unfinished:
        return
    loop = asyncio.get_running_loop()
    reader = await log.read(sorted(unfinished))
    try:
        for partition in unfinished:
            reader.seek(partition, starts[partition])
        stop_at = None if for_seconds is None else loop.time() + for_seconds
        while unfinished:
            try:
                async with asyncio.timeout_at(stop_at if ends is None else loop.time() + _STALL_SECONDS):
                    polled = await reader.poll()
            except TimeoutError:
                if ends is None:
                    return
                raise Unavailable(f"Kafka sent nothing for {_STALL_SECONDS} s") from None
            for partition, records, position in polled:
                if ends is not None and position >= ends[partition]:
                    unfinished.discard(partition)
                    reader.pause(partition)
                for record in records:
                    if output := _decoded(record):
                        yield output
            if stop_at is not None and loop.time() >= stop_at:
                return
    finally:
        await reader.close()


def _decoded(record: Record) -> Output | None:
    topic = Topic(record.topic.rpartition(".")[2])
    try:
        event = decode_output(topic, record.value, from_micros(record.timestamp_ms * 1000))
    except Refused:
        return None
    return event.data if event else None
