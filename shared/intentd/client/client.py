"""Sends intents and observations, and reads what comes of them."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta
from typing import Self, TypeVar

from intentd.adapters.kafka import KafkaLog
from intentd.client.reading import PassedRevisions, read_outputs
from intentd.client.submissions import Receipt, Submission
from intentd.clock import Clock, SystemClock
from intentd.errors import Misconfigured
from intentd.events import (
    HEADERS,
    DeadLetter,
    Intent,
    Observation,
    Operation,
    OperationChanged,
    OperationEnded,
    Output,
    Topic,
)
from intentd.log import Log, Message, Partition
from intentd.settings import Settings, load_settings
from intentd.topics import all_topics, partition_for, topic_name

Out = TypeVar("Out", bound=Output)
Answer = OperationChanged | OperationEnded | DeadLetter

# A new intent that ends at once is answered within this time, which saves a search through old outcomes.
_BEFORE_SEARCHING_SECONDS = 0.5
_SEND_BATCH = 500


class DeadLettered(Exception):
    """The intent was not acted on, for instance because its id was already taken.

    It has no outcome, except after an InternalError, which also ends it as Failed.
    """

    def __init__(self, letter: DeadLetter) -> None:
        super().__init__(f"{letter.reason}: {letter.message}")
        self.letter = letter


class Client:
    """Calls raise Unavailable when Kafka doesn't answer. Waits have no limit: use `asyncio.timeout`."""

    def __init__(self, log: Log, settings: Settings, clock: Clock | None = None) -> None:
        self._log = log
        self._settings = settings
        self._clock = clock or SystemClock()
        self._partition_counts: dict[str, int] = {}

    @classmethod
    @asynccontextmanager
    async def connect(cls, settings: Settings | None = None) -> AsyncIterator[Self]:
        """A client on Kafka. The settings default to the INTENTD_* variables."""
        settings = settings or load_settings()
        log = KafkaLog(settings)
        try:
            yield cls(log, settings)
        finally:
            await log.close()

    async def submit(self, data: Intent | Observation, *, id: str | None = None) -> Receipt:
        """Returns once Kafka has it, which doesn't say that it will succeed. Raises Refused if it is invalid.

        After Unavailable it may have arrived. Sending it again is safe if you gave an `id`.
        """
        (receipt,) = await self.send([Submission.of(data, id=id)])
        return receipt

    async def run(self, intent: Intent, *, id: str | None = None) -> OperationEnded:
        """Submit, then wait."""
        return await self.wait(await self.submit(intent, id=id))

    async def send(self, submissions: Sequence[Submission]) -> list[Receipt]:
        """Sends in order, so that an intent is judged against the observations before it."""
        marks = await self._marks({each.event.cluster for each in submissions if each.uid})
        batch: list[Message] = []
        for each in submissions:
            topic = self._name(each.event.topic)
            await self._partition_count(topic)
            # Kafka keeps no order between topics, so each waits for the acknowledgement of the one before.
            if batch and (batch[-1].topic != topic or len(batch) >= _SEND_BATCH):
                await self._log.publish(batch)
                batch = []
            batch.append(Message(topic, each.event.cluster.encode(), each.value, HEADERS))
        if batch:
            await self._log.publish(batch)
        return [
            Receipt(each.event.cluster, each.event.id, each.uid, marks.get(each.event.cluster, {}), each)
            for each in submissions
        ]

    async def attach(self, uid: str) -> Receipt:
        """A receipt for an operation begun elsewhere, or is yet to be, such as a recovery attempt."""
        cluster, _, name = uid.split("/", 2)
        return Receipt(cluster, name, uid, (await self._marks({cluster}))[cluster])

    async def wait(self, receipt: Receipt) -> OperationEnded:
        """The outcome, even if it is Failed or was published before a retry. Raises DeadLettered."""
        async with aclosing(self.answers([receipt])) as answers:
            async for _, answer in answers:
                if isinstance(answer, DeadLetter):
                    raise DeadLettered(answer)
                if isinstance(answer, OperationEnded):
                    return answer
        raise ValueError(f"{receipt.id} is an observation, so it has no outcome")

    async def answers(
        self, receipts: Iterable[Receipt], *, progress: bool = False
    ) -> AsyncGenerator[tuple[Receipt, Answer], None]:
        """One outcome or dead letter for each intent, as they come. With `progress`, its changes too."""
        waiting: dict[tuple[str, str | None], list[Receipt]] = defaultdict(list)
        starts: dict[Partition, int] = {}
        for receipt in receipts:
            if receipt.uid:
                waiting[receipt.cluster, receipt.id].append(receipt)
                for partition, offset in receipt.marks.items():
                    if progress or partition.topic != self._name(Topic.OPERATIONS):
                        starts[partition] = min(offset, starts.get(partition, offset))
        if not waiting:
            return
        passed = PassedRevisions()
        async with aclosing(self._new_then_earlier(starts)) as outputs:
            async for answer in outputs:
                if not isinstance(answer, Answer):
                    continue
                key = (answer.cluster, answer.name if isinstance(answer, Operation) else answer.event_id)
                answered = [receipt for receipt in waiting.get(key, ()) if receipt.is_answered_by(answer)]
                is_change = isinstance(answer, OperationChanged)
                if not answered or self._is_stale(answer) or (is_change and not passed.is_new(answer)):
                    continue
                for receipt in answered:
                    yield receipt, answer
                    if not is_change:
                        waiting[key].remove(receipt)
                if not waiting[key]:
                    del waiting[key]
                if not waiting:
                    return

    @asynccontextmanager
    async def follow(
        self, *kinds: type[Out], cluster: str | None = None, from_start: bool = False
    ) -> AsyncIterator[AsyncIterator[Out]]:
        """All of `kinds` that is published once this is entered, with repeats dropped.

        It joins no group and keeps no position, so each follower sees everything.
        """
        partitions = await self._partitions({kind.topic for kind in kinds}, cluster)
        starts = await (self._log.start_offsets if from_start else self._log.end_offsets)(partitions)
        async with aclosing(self._read(kinds, cluster, starts)) as outputs:
            yield outputs

    async def history(self, kind: type[Out], *, cluster: str | None = None) -> AsyncGenerator[Out, None]:
        """All of `kind` that Kafka still holds, with repeats dropped. It ends at the present."""
        partitions = await self._partitions([kind.topic], cluster)
        starts, ends = await self._log.start_offsets(partitions), await self._log.end_offsets(partitions)
        async with aclosing(self._read((kind,), cluster, starts, ends)) as outputs:
            async for output in outputs:
                yield output

    async def _read(
        self,
        kinds: tuple[type[Out], ...],
        cluster: str | None,
        starts: Mapping[Partition, int],
        ends: Mapping[Partition, int] | None = None,
    ) -> AsyncGenerator[Out, None]:
        # Topics share subjects but keep no order between them, so each has its own record of revisions.
        passed: dict[Topic, PassedRevisions] = defaultdict(PassedRevisions)
        async with aclosing(read_outputs(self._log, starts, ends=ends)) as outputs:
            async for output in outputs:
                if (
                    cluster in (None, output.cluster)
                    and passed[output.topic].is_new(output)
                    and isinstance(output, kinds)
                ):
                    yield output

    async def _new_then_earlier(self, marks: Mapping[Partition, int]) -> AsyncGenerator[Output, None]:
        """A retry causes nothing new, so its outcome may lie before the marks."""
        async with aclosing(read_outputs(self._log, marks, for_seconds=_BEFORE_SEARCHING_SECONDS)) as new:
            async for output in new:
                yield output
        outcomes = [partition for partition in marks if partition.topic == self._name(Topic.OUTCOMES)]
        starts = {**marks, **await self._log.start_offsets(outcomes)}
        async with aclosing(read_outputs(self._log, starts)) as everything:
            async for output in everything:
                yield output

    def _is_stale(self, answer: Answer) -> bool:
        """The last change only repeats the outcome. And past retention an id is free for a new operation."""
        if isinstance(answer, OperationEnded) and answer.end_time:
            return self._clock.now() - answer.end_time > timedelta(seconds=self._settings.retention_seconds)
        return isinstance(answer, OperationChanged) and answer.status.ended

    async def _marks(self, clusters: set[str]) -> dict[str, dict[Partition, int]]:
        topics = (Topic.OPERATIONS, Topic.OUTCOMES, Topic.DEAD_LETTERS)
        watched = {cluster: await self._partitions(topics, cluster) for cluster in clusters}
        distinct = sorted({partition for partitions in watched.values() for partition in partitions})
        ends = await self._log.end_offsets(distinct) if distinct else {}
        return {cluster: {each: ends[each] for each in partitions} for cluster, partitions in watched.items()}

    async def _partitions(self, topics: Iterable[Topic], cluster: str | None) -> list[Partition]:
        partitions = []
        for name in map(self._name, topics):
            count = await self._partition_count(name)
            numbers = range(count) if cluster is None else [partition_for(cluster.encode(), count)]
            partitions += [Partition(name, number) for number in numbers]
        return partitions

    async def _partition_count(self, name: str) -> int:
        if name not in self._partition_counts:
            self._partition_counts |= await self._log.partition_counts(all_topics(self._settings.prefix))
        if name not in self._partition_counts:
            raise Misconfigured(
                f"Kafka has no topic {name}, or its ACLs hide it from this user. "
                "Check INTENTD_PREFIX and the ACLs, or run `intentd init`."
            )
        return self._partition_counts[name]

    def _name(self, topic: Topic) -> str:
        return topic_name(self._settings.prefix, topic)
