"""The log, in memory. One object stands for the broker and for all of its clients."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count as counting

from intentd.clock import Clock
from intentd.errors import Unavailable
from intentd.log import Assignee, Fetched, GroupOffset, Message, Partition, Record
from intentd.times import to_micros
from intentd.topics import partition_for


class MemoryLog:
    def __init__(self, clock: Clock, records_per_poll: int = 500) -> None:
        self._clock = clock
        self.records_per_poll = records_per_poll
        self.topics: dict[str, list[list[Record]]] = {}
        self.ids: dict[str, str] = {}
        self._created = counting(1)
        self.groups: defaultdict[str, MemoryGroup] = defaultdict(MemoryGroup)
        self.readers: list[MemoryReader] = []

    async def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        return {topic: len(self.topics[topic]) for topic in topics if topic in self.topics}

    async def create_topics(
        self, topics: Iterable[str], partitions: int, replicas: int | None = None
    ) -> None:
        for topic in topics:
            if topic not in self.topics:
                self.topics[topic] = [[] for _ in range(partitions)]
                self.ids[topic] = str(next(self._created))

    async def topic_settings(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        return {topic: {"message.timestamp.type": "LogAppendTime"} for topic in topics}

    async def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        return {topic: id for topic, id in self.ids.items() if topic in topics and topic in self.topics}

    async def publish(self, messages: Sequence[Message]) -> None:
        now_ms = to_micros(self._clock.now()) // 1000
        for message in messages:
            number = message.partition
            if number is None:
                number = partition_for(message.key or b"", len(self._partitions(message.topic)))
            partition = Partition(message.topic, number)
            records = self.records(partition)
            records.append(
                Record(*partition, len(records), now_ms, message.key, message.value, message.headers)
            )
            for reader in self.readers:
                reader.notice(partition)

    async def start_offsets(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        return dict.fromkeys(partitions, 0)

    async def end_offsets(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        return {partition: len(self.records(partition)) for partition in partitions}

    async def group_offsets(
        self, group: str, partitions: Sequence[Partition]
    ) -> dict[Partition, GroupOffset]:
        offsets = self.groups[group].offsets
        return {partition: offsets[partition] for partition in partitions if partition in offsets}

    async def read(self, partitions: Sequence[Partition]) -> "MemoryReader":
        return MemoryReader(self, partitions)

    async def join(self, group: str, topics: Sequence[str], assignee: Assignee) -> "MemoryMember":
        member = MemoryMember(self, self.groups[group], topics, assignee)
        member.rejoin()
        return member

    async def close(self) -> None:
        pass

    def records(self, partition: Partition) -> list[Record]:
        return self._partitions(partition.topic)[partition.number]

    def _partitions(self, topic: str) -> list[list[Record]]:
        if topic not in self.topics:
            raise Unavailable(f"there is no topic {topic}")
        return self.topics[topic]


class MemoryReader:
    def __init__(self, log: MemoryLog, partitions: Iterable[Partition]) -> None:
        self._log = log
        self._partitions = set(partitions)
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()
        self._changed = asyncio.Event()
        log.readers.append(self)

    def seek(self, partition: Partition, offset: int) -> None:
        if partition in self._partitions:
            self._positions[partition] = offset
            self.resume(partition)

    def pause(self, partition: Partition) -> None:
        self._paused.add(partition)

    def resume(self, partition: Partition) -> None:
        self._paused.discard(partition)
        self.notice(partition)

    def notice(self, partition: Partition) -> None:
        if partition in self._positions:
            self._changed.set()

    async def poll(self) -> list[Fetched]:
        while True:
            self._changed.clear()
            fetched = []
            for partition, position in self._positions.items():
                records = self._log.records(partition)[position : position + self._log.records_per_poll]
                if records and partition not in self._paused:
                    self._positions[partition] = position + len(records)
                    fetched.append(Fetched(partition, records, position + len(records)))
            if fetched:
                return fetched
            await self._changed.wait()

    async def close(self) -> None:
        if self in self._log.readers:
            self._log.readers.remove(self)


class MemoryMember(MemoryReader):
    def __init__(
        self, log: MemoryLog, group: "MemoryGroup", topics: Sequence[str], assignee: Assignee
    ) -> None:
        super().__init__(log, ())
        self._group = group
        self._topics = topics
        self._assignee = assignee
        self.partition_count = len(log.topics[topics[0]])
        self.is_current = False

    async def commit(self, offsets: Mapping[Partition, GroupOffset]) -> None:
        if not self.is_current or not self._partitions.issuperset(offsets):
            raise Unavailable("the group has rebalanced")
        self._group.offsets.update(offsets)

    def expel(self) -> None:
        """As when its session times out: others get its partitions, and it goes on reading unaware."""
        self.is_current = False
        if self in self._group.members:
            self._group.members.remove(self)
            self._group.rebalance()

    def rejoin(self) -> None:
        if self not in self._group.members and self in self._log.readers:
            self._group.members.append(self)
            self._group.rebalance()

    async def close(self) -> None:
        self.expel()
        await super().close()

    async def give_up(self) -> None:
        await self._assignee.revoked()
        self._partitions, self._positions = set(), {}

    async def take(self, numbers: Sequence[int]) -> None:
        self._partitions = {Partition(topic, number) for topic in self._topics for number in numbers}
        self.is_current = True
        await self._assignee.assigned(numbers)


class MemoryGroup:
    """Rebalances as aiokafka does: all members give up all, then each gets a range."""

    def __init__(self) -> None:
        self.offsets: dict[Partition, GroupOffset] = {}
        self.members: list[MemoryMember] = []
        self._rebalancing: asyncio.Task[None] | None = None

    def rebalance(self) -> None:
        self._rebalancing = asyncio.create_task(self._rebalance(self._rebalancing))

    async def _rebalance(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        joined = list(self.members)
        await asyncio.gather(*(member.give_up() for member in joined))
        members = [member for member in joined if member in self.members]
        for place, member in enumerate(members):
            count = member.partition_count
            await member.take(range(place * count // len(members), (place + 1) * count // len(members)))
