"""Owning one shard: load it, play rounds, and after any trouble load it again."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from intentd.backoff import Backoff
from intentd.errors import StateLost, Unavailable
from intentd.log import Reader
from intentd.metrics import Metric
from intentd.runtime.calls import Calls
from intentd.runtime.companion import ShardCompanion
from intentd.runtime.context import Context
from intentd.runtime.health import Health
from intentd.runtime.inbox import Inbox
from intentd.runtime.ledger import Batch, Ledger, Superseded
from intentd.runtime.loss import ADVICE, survey
from intentd.runtime.rounds import Rounds, Stopped
from intentd.runtime.witness import Witness
from intentd.store import ShardId


class Shard:
    """It outlives its assignments, so that it remembers how far Redis had come."""

    def __init__(
        self, context: Context, number: int, partitions: int, reader: Reader, witness: Witness, health: Health
    ) -> None:
        self._context = context
        self._id = ShardId(context.service.name, number)
        self._partitions = partitions
        self._witness = witness
        self._health = health
        self._name = f"shard {number}"
        self._logger = context.logger.bind(shard=number)
        self._backoff = Backoff()
        self._rounds: Rounds | None = None
        self._stopping = False
        self._known_batch = 0
        self.inbox = Inbox(reader, number, context.tuning.inbox_bytes)
        self.ledger: Ledger | None = None
        self.oldest_micros: dict[Metric, int] = {}

    @property
    def is_running(self) -> bool:
        return self._rounds is not None

    def start(self) -> asyncio.Task[None]:
        self._stopping = False
        return asyncio.create_task(self._run(), name=f"{self._id.service} {self._name}")

    def stop(self) -> None:
        """The task ends once the batch in hand is committed and published."""
        self._stopping = True
        if self._rounds:
            self._rounds.stopping = True
        self.inbox.wake()

    def compare_topics(self, topic_ids: Mapping[str, str]) -> Unavailable | None:
        """A consumer reads on in a recreated topic. This has the shard loaded again, which finds the loss."""
        if self.ledger and (recreated := self.ledger.committed.recreated(topic_ids)):
            trouble = Unavailable(f"{recreated[0]} has been recreated")
            self.inbox.fail(trouble)
            return trouble
        return None

    async def _clear_for_irreversible_call(self) -> None:
        """Nothing is lost so far, and Kafka has the evidence by which a later loss will be found."""
        if trouble := self.compare_topics(await self._context.log.topic_ids(self._context.inputs.all)):
            raise trouble
        await self._witness.flush()

    async def _run(self) -> None:
        try:
            while not self._stopping:
                try:
                    await self._own()
                    return
                except Unavailable as outage:
                    self._health.failed(self._name, outage)
                except Superseded:
                    self._logger.warning("shard changed under its owner; loading it again")
                if not self._stopping:
                    await self._backoff.wait()
        finally:
            self._health.forget(self._name)
            self.ledger = None
            self.inbox.restart({})

    async def _own(self) -> None:
        ledger = await self._load()
        calls = Calls(self._context, self._clear_for_irreversible_call, self.inbox.wake)
        rounds = Rounds(self._context, ledger, self.inbox, calls, self._health, self._committed)
        rounds.stopping = self._stopping
        try:
            self._rounds = rounds
            companion = ShardCompanion(self._context, self._id, ledger.epoch, self._partitions)
            calls.keep_running(lambda: self._context.service.background(companion))
            self._health.recovered(self._name)
            with suppress(Stopped):
                # What waits in Kafka, or a deadline that has passed, may withdraw a call that is still owed.
                await rounds.play(thorough=True)
                calls.resume(await ledger.read(calls.owed))
                await self._play(rounds, ledger)
            if ledger.has_changes:
                await rounds.settle()
            if ledger.has_stored_outbox:
                await rounds.settle()
        finally:
            self._rounds = None
            await calls.close()

    async def _load(self) -> Ledger:
        context = self._context
        found = await survey(context.log, context.inputs, self._id, self._partitions, context.store.acquire)
        found.topic_ids = await context.log.topic_ids(context.inputs.all)
        if loss := found.loss(self._known_batch):
            raise StateLost(f"{loss} {ADVICE}")
        found.checkpoint.topic_ids |= found.topic_ids
        earlier, self.ledger = self.ledger, Ledger(context, found)
        # A commit whose reply was lost did happen, if the batch is there and nobody else has been.
        if earlier and (found.head.epoch, found.head.batch) == (earlier.epoch + 1, earlier.batch_number + 1):
            self._committed(earlier.batch)
        else:
            self._committed(Batch())
        await self.ledger.publish_stored_outbox()
        self.inbox.restart(self.ledger.checkpoint.offsets)
        self._logger.info("shard loaded", epoch=found.head.epoch, batch=found.head.batch)
        return self.ledger

    async def _play(self, rounds: Rounds, ledger: Ledger) -> None:
        tuning, time = self._context.tuning, asyncio.get_running_loop().time
        next_upkeep, next_aging = time(), time() + tuning.cache_age_seconds
        while not self._stopping:
            needs_upkeep = time() >= next_upkeep
            await rounds.play(thorough=needs_upkeep)
            if needs_upkeep:
                await self._upkeep(rounds, ledger)
                next_upkeep = time() + tuning.upkeep_seconds
            if time() >= next_aging:
                ledger.age_cache()
                next_aging = time() + tuning.cache_age_seconds
            self._backoff.reset()
            await rounds.rest(next_upkeep - time())

    async def _upkeep(self, rounds: Rounds, ledger: Ledger) -> None:
        """An idle shard too must notice a loss or a new owner, and not leave its outbox to be repeated."""
        if ledger.has_stored_outbox:
            await rounds.settle()
        else:
            await ledger.verify()
        self.oldest_micros = {
            metric: score
            for metric, index in self._context.service.ages.items()
            for score, _ in await ledger.lowest(index, 1)
        }

    def _committed(self, batch: Batch) -> None:
        assert self.ledger
        committed = self.ledger.committed
        self._known_batch = self.ledger.batch_number
        self._witness.note(self._id.number, committed.offsets, self._known_batch, committed.revision)
        self._logger.debug(
            "committed", batch=self._known_batch, steps=batch.steps, outputs=len(batch.messages)
        )
        for metric, value, labels in batch.measurements:
            self._context.meter.record(metric, value, *labels)
        for message, fields in batch.notes:
            self._logger.info(message, **fields)
