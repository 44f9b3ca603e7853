"""A shard's work, round by round: gather, decide, commit, publish, call."""

import asyncio
import math
from collections.abc import Callable
from datetime import datetime, timedelta

from intentd import metrics
from intentd.deciding.tables import DEADLINES, STARTS
from intentd.errors import Unavailable
from intentd.events import Event
from intentd.log import Partition
from intentd.runtime.calls import Calls
from intentd.runtime.context import Context
from intentd.runtime.health import Health
from intentd.runtime.inbox import Inbox
from intentd.runtime.intake import Intake
from intentd.runtime.ledger import Batch, Ledger, Superseded
from intentd.runtime.steps import Steps
from intentd.times import from_micros, to_micros

_SHORTEST_WAIT_SECONDS = 0.001
_LONG_AGO = from_micros(0)


class Rounds:
    def __init__(
        self,
        context: Context,
        ledger: Ledger,
        inbox: Inbox,
        calls: Calls,
        health: Health,
        committed: Callable[[Batch], None],
    ) -> None:
        self._context = context
        self._ledger = ledger
        self._inbox = inbox
        self._calls = calls
        self._health = health
        self._committed = committed
        self._steps = Steps(context, ledger)
        self._intake = Intake(context, ledger.shard.number, ledger.checkpoint.partitions)
        self._settled_at = -math.inf
        self.stopping = False

    async def play(self, *, thorough: bool = False) -> None:
        """One round. Unless it is thorough, it asks Kafka for no offsets where there are only facts to apply."""
        ledger = self._ledger
        if ledger.checkpoint.loss_unhandled:
            await self._steps.state_lost()
        fetched = dict(self._inbox.fetched)
        for topic in self._context.inputs.facts:
            await self._read(topic, fetched)
        if thorough or await self._has_more_than_facts():
            await self._catch_up_and_fire()
        if ledger.has_effects or self._seconds_until_offsets_are_due() <= 0:
            await self.settle()

    async def settle(self) -> None:
        batch = await self._ledger.commit()
        self._settled_at = asyncio.get_running_loop().time()
        self._committed(batch)
        await self._ledger.publish(batch.messages)
        self._calls.update(batch.calls)

    async def rest(self, longest_seconds: float) -> None:
        """Returns when there is work for a round."""
        seconds = min(
            longest_seconds, await self._seconds_until_timer(), self._seconds_until_offsets_are_due()
        )
        has_input = self._calls.results or self._inbox.is_ahead_of(self._ledger.checkpoint.offsets)
        if not has_input and not self.stopping:
            await self._inbox.wait(max(seconds, _SHORTEST_WAIT_SECONDS))

    async def _has_more_than_facts(self) -> bool:
        """Whether there is something to judge, fire or start."""
        offsets = self._ledger.checkpoint.offsets
        return bool(
            any(self._inbox.fetched[topic] != offsets[topic] for topic in self._context.inputs.requests)
            or self._calls.results
            or self._ledger.batch.calls
            or await self._seconds_until_timer() <= 0
        )

    async def _seconds_until_timer(self) -> float:
        soonest = math.inf
        for index, not_before in ((DEADLINES, to_micros(self._deadlines_held_until())), (STARTS, 0)):
            for due, _ in await self._ledger.lowest(index, 1):
                soonest = min(soonest, max(due, not_before))
        return (soonest - to_micros(self._context.clock.now())) / 1e6

    def _seconds_until_offsets_are_due(self) -> float:
        """Records that changed nothing do no harm if read again, so their offsets wait for the next commit."""
        if not self._ledger.has_changes:
            return math.inf
        return self._settled_at + self._context.tuning.offsets_seconds - asyncio.get_running_loop().time()

    async def _catch_up_and_fire(self) -> None:
        """Nothing fires or starts until all that Kafka had at `horizon` has been applied."""
        horizon = await self._catch_up()
        if (self._context.clock.now() - horizon).total_seconds() > self._context.tuning.fresh_seconds:
            horizon = await self._catch_up()
        if horizon >= self._deadlines_held_until():
            # If the clock has stepped back, a handler may set its deadline again, and it would fire without end.
            await self._fire(DEADLINES, lambda: min(horizon, self._context.clock.now()))
        await self._fire(STARTS, self._context.clock.now)

    async def _catch_up(self) -> datetime:
        horizon = self._context.clock.now()
        results, self._calls.results = self._calls.results, []
        ends = await self._gather()
        for topic in ends:
            await self._read(topic, ends)
        for result in results:
            if self._calls.is_current(result) and result.key not in self._ledger.batch.calls:
                await self._steps.result(*result)
                if self._ledger.is_full:
                    await self._settle_midway()
        return horizon

    async def _gather(self) -> dict[str, int]:
        """The offsets to read up to, in reading order: facts first."""
        inputs = self._context.inputs
        fetched = dict(self._inbox.fetched)
        ends = await self._end_offsets(inputs.all)
        if any(ends[topic] < offset for topic, offset in self._ledger.checkpoint.offsets.items()):
            raise Superseded  # Loading again tells a passing leader change from a recreated topic.
        # The offsets weren't taken at one instant, so a request that arrived meanwhile may follow a fact
        # that they miss.
        if any(ends[topic] > fetched[topic] for topic in inputs.requests):
            ends |= await self._end_offsets(inputs.facts)
        return ends

    async def _end_offsets(self, topics: list[str]) -> dict[str, int]:
        partitions = [Partition(topic, self._ledger.shard.number) for topic in topics]
        ends = await self._context.log.end_offsets(partitions)
        return {partition.topic: ends[partition] for partition in partitions}

    async def _read(self, topic: str, ends: dict[str, int], logged_by_ms: float = math.inf) -> None:
        context, offsets = self._context, self._ledger.checkpoint.offsets
        while self._inbox.position(topic) < ends[topic]:
            if self._inbox.is_empty(topic):
                await self._wait_for_records(topic)
                continue
            records = self._inbox.take(topic, ends[topic], context.tuning.batch_steps, logged_by_ms)
            if not records:
                break
            now = context.clock.now()
            inputs = [self._intake.sort(record, now) for record in records]
            events = (event for _, event in inputs if isinstance(event, Event))
            await self._ledger.preload(key for event in events for key in context.service.keys_for(event))
            self._ledger.batch.measurements.append((metrics.RECORDS, len(records), ()))
            for record, (original, sorted_as) in zip(records, inputs, strict=True):
                if original.topic != topic and original.topic in context.inputs.requests:
                    # A rerouted pause or cancel must not overtake the earlier request that it is meant to undo.
                    await self._read(original.topic, ends, original.timestamp_ms)
                await self._steps.record(original, sorted_as, was_rerouted=original.topic != topic)
                offsets[topic] = record.offset + 1
                if self._ledger.is_full:
                    await self._settle_midway()
            # Records that need no step would otherwise never give other tasks a turn.
            await asyncio.sleep(0)
        offsets[topic] = self._inbox.position(topic)

    async def _wait_for_records(self, topic: str) -> None:
        if self.stopping:
            raise Stopped
        if not await self._inbox.wait(self._context.tuning.stall_seconds):
            raise Unavailable(f"Kafka has records on {topic} but does not deliver them")

    async def _fire(self, index: str, until: Callable[[], datetime]) -> None:
        ledger, service = self._ledger, self._context.service
        while (first := await ledger.lowest(index, 1)) and first[0][0] <= (last := to_micros(until())):
            page = [entry for entry in await ledger.lowest(index, 256) if entry[0] <= last]
            await ledger.preload(key for _, timer in page for key in service.keys_for_deadline(timer))
            for entry in page:
                if await ledger.lowest(index, 1) != [entry]:
                    break  # A handler changed the timers.
                await self._steps.timer(index, entry[1], entry[0])
                if self._ledger.is_full:
                    await self._settle_midway()

    async def _settle_midway(self) -> None:
        await self.settle()
        if self.stopping:
            raise Stopped

    def _deadlines_held_until(self) -> datetime:
        """After an outage the other services get a grace period in which to catch up and answer."""
        outage = self._health.last_outage
        if outage is None or not self._context.service.holds_deadlines_after_outage:
            return _LONG_AGO
        return outage + timedelta(seconds=self._context.settings.verdict_grace_seconds)


class Stopped(Exception):
    """The round was left between two steps, as the shard is being given up."""
