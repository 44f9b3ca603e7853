"""Reads a service's stored state from outside, without disturbing its owner."""

from collections.abc import AsyncIterator

from intentd.deciding.tables import M, Table
from intentd.store import ShardId, Store
from intentd.topics import partition_for


class StateReader:
    def __init__(self, store: Store, service: str, partitions: int) -> None:
        self._store = store
        self._service = service
        self._partitions = partitions

    async def get(self, table: Table[M], cluster: str, key: str) -> M | None:
        shard = ShardId(self._service, partition_for(cluster.encode(), self._partitions))
        [stored] = await self._store.get(shard, [table.key(key)])
        return None if stored is None else table.parse(stored)

    async def scan(self, table: Table[M], key_prefix: str = "") -> AsyncIterator[tuple[str, M]]:
        """(key, entity) in no order. An entity may come twice, and the cost grows with the whole store."""
        async for key, stored in self._store.scan(self._service, table.key(key_prefix)):
            yield key.removeprefix(table.key("")), table.parse(stored)

    async def list(self, table: Table[M], key_prefix: str = "") -> dict[str, M]:
        return {key: entity async for key, entity in self.scan(table, key_prefix)}
