"""Reads a service's stored state from outside, without disturbing its owner."""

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

    async def list(self, table: Table[M], key_prefix: str = "") -> dict[str, M]:
        return await list_entities(self._store, self._service, table, key_prefix)


async def list_entities(store: Store, service: str, table: Table[M], key_prefix: str = "") -> dict[str, M]:
    """By key, from all shards. The cost grows with the whole store. Raises ValueError if one can't be read."""
    stored = store.scan(service, table.key(key_prefix))
    return {key.removeprefix(table.prefix): table.parse(value) async for key, value in stored}
