"""The Log protocol on Kafka."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from intentd.adapters.kafka.connection import TIMEOUT_SECONDS, Connector, Renewed
from intentd.adapters.kafka.reader import KafkaMember, KafkaReader, new_consumer
from intentd.adapters.kafka.topic_ids import fetch_topic_ids
from intentd.errors import Misconfigured
from intentd.log import Assignee, GroupOffset, Message, Partition
from intentd.settings import Settings
from intentd.topics import partition_for

_TOPIC_SETTINGS = {"message.timestamp.type": "LogAppendTime", "cleanup.policy": "delete"}
PRODUCER_OPTIONS = {
    "enable_idempotence": True,
    "max_batch_size": 256 * 1024,
    "request_timeout_ms": TIMEOUT_SECONDS * 1000,
}
_MOST_REPLICAS = 3


class KafkaLog:
    """Connects on first use."""

    def __init__(self, settings: Settings, name: str = "client") -> None:
        self._connector = connector = Connector(settings, name)
        self._admin = Renewed(connector, lambda: AIOKafkaAdminClient(**connector.options))
        # On a consumer that fetches, a request for offsets would wait behind its long poll.
        self._offsets = Renewed(connector, lambda: new_consumer(connector))
        self._producer = Renewed(connector, lambda: AIOKafkaProducer(**PRODUCER_OPTIONS, **connector.options))
        self._asking_ids: dict[tuple[str, ...], asyncio.Task[dict[str, str]]] = {}
        self._ends_wanted: dict[Partition, None] = {}
        self._next_ends: asyncio.Task[dict[Partition, int]] | None = None

    async def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        async with self._admin.use() as admin:
            # Asking for all topics can't make the broker create one that is missing.
            described = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
        return {topic: described[topic] for topic in topics if topic in described}

    async def create_topics(
        self, topics: Iterable[str], partitions: int, replicas: int | None = None
    ) -> None:
        topics = list(topics)
        async with self._admin.use() as admin:
            replicas = replicas or min(len((await admin.describe_cluster())["brokers"]), _MOST_REPLICAS)
            settings = _TOPIC_SETTINGS | {
                "min.insync.replicas": str(replicas // 2 + 1 if replicas > 2 else 1)
            }
            answer = await admin.create_topics(
                [NewTopic(t, partitions, replicas, None, settings) for t in topics]
            )
            for topic, code, *message in answer.topic_errors:
                if code not in (0, errors.TopicAlreadyExistsError.errno):
                    raise Misconfigured(f"Kafka refused to create {topic}: {errors.for_code(code)(*message)}")
        async with self._connector.limited():
            while len(await self.partition_counts(topics)) < len(topics):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def topic_settings(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        async with self._admin.use() as admin:
            answers = await admin.describe_configs(
                [ConfigResource(ConfigResourceType.TOPIC, t) for t in topics]
            )
        found = {}
        for code, _, _, topic, entries in (resource for answer in answers for resource in answer.resources):
            if code:
                raise Misconfigured(f"Kafka refused to describe {topic}: {errors.for_code(code)()}")
            found[topic] = {name: value for name, value, *_ in entries}
        return found

    async def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        """Callers share a request, as all shards ask at once and the answer lists every partition."""
        key = tuple(topics)
        if key not in self._asking_ids:
            self._asking_ids[key] = asyncio.create_task(self._fetch_ids(key))
            self._asking_ids[key].add_done_callback(_mark_seen)
        return await asyncio.shield(self._asking_ids[key])

    async def _fetch_ids(self, topics: tuple[str, ...]) -> dict[str, str]:
        try:
            async with self._admin.use() as admin:
                return await fetch_topic_ids(admin, topics)
        finally:
            del self._asking_ids[topics]

    async def publish(self, messages: Sequence[Message]) -> None:
        async with self._producer.use() as producer:
            counts = {
                topic: len(await producer.partitions_for(topic)) for topic in {m.topic for m in messages}
            }
            by_partition: defaultdict[tuple[str, int], list[Message]] = defaultdict(list)
            for message in messages:
                number = message.partition
                if number is None:
                    number = partition_for(message.key or b"", counts[message.topic])
                by_partition[message.topic, number].append(message)
            sent = [
                await producer.send_batch(batch, topic, partition=number)
                for (topic, number), some in by_partition.items()
                for batch in _batches(producer, some)
            ]
            await asyncio.gather(*sent)

    async def start_offsets(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        async with self._offsets.use() as consumer:
            starts = await consumer.beginning_offsets([TopicPartition(*p) for p in partitions])
        return {partition: starts[partition] for partition in partitions}

    async def end_offsets(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        """Callers in one turn of the event loop share a request. None shares one that has been sent."""
        self._ends_wanted.update(dict.fromkeys(partitions))
        if self._next_ends is None:
            self._next_ends = asyncio.create_task(self._fetch_ends())
            self._next_ends.add_done_callback(_mark_seen)
        ends = await asyncio.shield(self._next_ends)
        return {partition: ends[partition] for partition in partitions}

    async def _fetch_ends(self) -> dict[Partition, int]:
        wanted, self._ends_wanted, self._next_ends = self._ends_wanted, {}, None
        async with self._offsets.use() as consumer:
            ends: dict[Partition, int] = await consumer.end_offsets([TopicPartition(*p) for p in wanted])
        return ends

    async def group_offsets(
        self, group: str, partitions: Sequence[Partition]
    ) -> dict[Partition, GroupOffset]:
        async with self._connector.limited():
            while True:
                async with self._admin.use() as admin:
                    try:
                        found = await admin.list_consumer_group_offsets(
                            group, partitions=[TopicPartition(*p) for p in partitions]
                        )
                    except _COORDINATOR_STARTING:
                        found = {}
                # aiokafka ignores an error for the whole group, which would pass for "nothing committed".
                if len(found) < len(set(partitions)):
                    await asyncio.sleep(0.1)
                    continue
                return {
                    Partition(*p): GroupOffset(o.offset, o.metadata or "")
                    for p, o in found.items()
                    if o.offset >= 0
                }

    async def read(self, partitions: Sequence[Partition]) -> KafkaReader:
        consumer = await self._connector.start(new_consumer(self._connector))
        consumer.assign([TopicPartition(*partition) for partition in partitions])
        reader = KafkaReader(self._connector, consumer)
        reader.hold(partitions)
        return reader

    async def join(self, group: str, topics: Sequence[str], assignee: Assignee) -> KafkaMember:
        member = KafkaMember(self._connector, group, topics, assignee)
        await member.start()
        return member

    async def close(self) -> None:
        for client in (self._producer, self._offsets, self._admin):
            client.close()
        await self._connector.close()


_COORDINATOR_STARTING = (
    errors.GroupCoordinatorNotAvailableError,
    errors.GroupLoadInProgressError,
    errors.NotCoordinatorForGroupError,
)


def _mark_seen(task: asyncio.Task[Any]) -> None:
    """Or asyncio would log the failure of a shared request whose callers have all gone."""
    if not task.cancelled():
        task.exception()


def _batches(producer: Any, messages: Sequence[Message]) -> list[Any]:
    """Filling batches here saves the producer a future and a partitioning per record."""
    batches = [producer.create_batch()]
    for message in messages:
        key, value, headers = message.key, message.value, list(message.headers)
        while batches[-1].append(timestamp=None, key=key, value=value, headers=headers) is None:
            batches.append(producer.create_batch())
    return batches
