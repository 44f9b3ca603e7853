"""The log: Kafka, as little of it as intentd needs. Every call ends in time or raises Unavailable."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import msgspec


class Partition(NamedTuple):
    topic: str
    number: int


class Message(msgspec.Struct, array_like=True, gc=False):
    """A record to publish. Its fields, in this order, are the outbox's stored format."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    partition: int | None = None
    """None places it by its key, as Kafka's Java client does."""


class Record(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Fetched(NamedTuple):
    partition: Partition
    records: Sequence[Record]
    position: int
    """The next offset to fetch. It can pass the last record, as transaction markers take offsets too."""


class GroupOffset(NamedTuple):
    offset: int
    metadata: str


class Reader(Protocol):
    """Fetches committed records. A partition yields nothing until `seek` says where to begin."""

    def seek(self, partition: Partition, offset: int) -> None:
        """Also resumes it, and discards what was fetched but not yet polled."""

    def pause(self, partition: Partition) -> None: ...

    def resume(self, partition: Partition) -> None: ...

    async def poll(self) -> list[Fetched]:
        """Waits until some partition's position moves. Silence doesn't prove that the broker is up."""

    async def close(self) -> None: ...


class Membership(Reader, Protocol):
    """A reader whose partitions a consumer group hands out. Calls on others' partitions do nothing."""

    async def commit(self, offsets: Mapping[Partition, GroupOffset]) -> None:
        """Raises Unavailable too if the group has moved on without this member."""


class Assignee(Protocol):
    async def assigned(self, numbers: Sequence[int]) -> None:
        """The member now has these partitions, of every topic."""

    async def revoked(self) -> None:
        """The member is losing all of its partitions. Others may have them already."""


class Log(Protocol):
    async def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        """Leaves out topics that don't exist."""

    async def create_topics(
        self, topics: Iterable[str], partitions: int, replicas: int | None = None
    ) -> None:
        """Records in these topics get the brokers' time. One that exists is left alone."""

    async def topic_settings(self, topics: Iterable[str]) -> dict[str, dict[str, str]]: ...

    async def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        """A topic that is deleted and created again has another. Leaves out topics that have none."""

    async def publish(self, messages: Sequence[Message]) -> None:
        """Returns once all are acknowledged, each partition's in order. On failure any may have arrived."""

    async def start_offsets(self, partitions: Sequence[Partition]) -> dict[Partition, int]: ...

    async def end_offsets(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        """Covers all that was acknowledged before this call, up to any open transaction."""

    async def group_offsets(
        self, group: str, partitions: Sequence[Partition]
    ) -> dict[Partition, GroupOffset]:
        """Leaves out partitions with no commit."""

    async def read(self, partitions: Sequence[Partition]) -> Reader:
        """A reader outside any group."""

    async def join(self, group: str, topics: Sequence[str], assignee: Assignee) -> Membership:
        """`assignee` is first called after this returns."""

    async def close(self) -> None: ...
