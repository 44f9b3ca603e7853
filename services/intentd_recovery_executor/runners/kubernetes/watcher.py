"""Follows a cluster's Nodes and ResourceSlices, and reports what changes."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import structlog
from lightkube import AsyncClient
from lightkube.core.client import FieldSelector
from lightkube.resources.core_v1 import Node
from lightkube.resources.resource_v1 import ResourceSlice

from intentd.events import Observation
from intentd_recovery_executor.config import KubernetesCluster
from intentd_recovery_executor.runners.kubernetes import api, taints
from intentd_recovery_executor.runners.kubernetes.inventory import Inventory, NodeFacts
from intentd_recovery_executor.runners.protocol import RunnerUnreachable

Send = Callable[[list[Observation]], Awaitable[None]]
KnownNodes = Callable[[], Awaitable[Iterable[str]]]

_log = structlog.get_logger()
_OBSERVATIONS_PER_SEND = 500


@dataclass(frozen=True)
class Pace:
    reconnect_seconds: float = 30
    """A dead connection can't be told from a quiet one, so none is trusted for longer."""
    relist_seconds: float = 600
    first_retry_seconds: float = 0.5
    longest_retry_seconds: float = 15


async def watch_devices(
    cluster: str, config: KubernetesCluster, send: Send, known_nodes: KnownNodes, pace: Pace | None = None
) -> None:
    """Run until cancelled, in the one replica that owns the cluster.

    It begins by reporting every device, since it can't know what its predecessor got through to Kafka.
    For the same reason an error from `send` ends it: run it again. `known_nodes` gives those that the
    executor has state for, which is how a Node deleted while nobody watched is found.
    """
    async with api.connect(cluster, config) as client:
        await _Watcher(client, cluster, config, send, known_nodes, pace or Pace()).run()


class _Watcher:
    def __init__(
        self,
        client: AsyncClient,
        cluster: str,
        config: KubernetesCluster,
        send: Send,
        known_nodes: KnownNodes,
        pace: Pace,
    ) -> None:
        self._client = client
        self._cluster = cluster
        self._of_driver: FieldSelector = {"spec.driver": config.driver}
        self._send = send
        self._known_nodes = known_nodes
        self._pace = pace
        self._inventory = Inventory(cluster, config)
        self._changed = asyncio.Event()

    async def run(self) -> None:
        await _until_one_ends(self._keep_watching(), self._keep_reporting())

    async def _keep_reporting(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            changes = self._inventory.take_changes()
            for first in range(0, len(changes), _OBSERVATIONS_PER_SEND):
                await self._send(changes[first : first + _OBSERVATIONS_PER_SEND])

    async def _keep_watching(self) -> None:
        clock = asyncio.get_running_loop().time
        pause_seconds = self._pace.first_retry_seconds
        while True:
            began = clock()
            try:
                await self._list_and_follow()
            except RunnerUnreachable as error:
                if clock() - began > self._pace.reconnect_seconds:
                    pause_seconds = self._pace.first_retry_seconds
                # An expired watch is routine wherever little changes.
                expired = isinstance(error, api.Refused) and error.status.code == HTTPStatus.GONE
                (_log.debug if expired else _log.warning)(
                    "not watching devices; will list them again", cluster=self._cluster, cause=str(error)
                )
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, self._pace.longest_retry_seconds)

    async def _list_and_follow(self) -> None:
        nodes = self._client.list(Node, chunk_size=api.PAGE_SIZE)
        slices = self._client.list(ResourceSlice, fields=self._of_driver, chunk_size=api.PAGE_SIZE)
        self._inventory.replace(
            await api.collect("list nodes", (NodeFacts.of(node) async for node in nodes)),
            await api.collect("list ResourceSlices", slices),
        )
        for name in await self._known_nodes():
            # It is looked up again, since it may have joined after the listing.
            if not self._inventory.has_node(name) and await taints.get_node(self._client, name) is None:
                self._inventory.remove_node(name)
        self._changed.set()
        await _until_one_ends(
            self._follow(Node, None, nodes.resourceVersion),
            self._follow(ResourceSlice, self._of_driver, slices.resourceVersion),
            asyncio.sleep(self._pace.relist_seconds),
        )

    async def _follow(
        self, kind: type[Node] | type[ResourceSlice], fields: FieldSelector | None, version: str | None
    ) -> None:
        while True:
            with api.reaching(f"watch {kind.__name__}s"), suppress(TimeoutError):
                async with asyncio.timeout(self._pace.reconnect_seconds):
                    async for change, item in self._client.watch(
                        kind, fields=fields, resource_version=version
                    ):
                        self._apply(item, deleted=change == "DELETED")
                        version = api.metadata(item).resourceVersion

    def _apply(self, item: Node | ResourceSlice, *, deleted: bool) -> None:
        if isinstance(item, ResourceSlice):
            (self._inventory.remove_slice if deleted else self._inventory.set_slice)(item)
        elif deleted:
            self._inventory.remove_node(api.name(item))
        else:
            self._inventory.set_node(NodeFacts.of(item))
        self._changed.set()


async def _until_one_ends(*work: Coroutine[None, None, None]) -> None:
    """Unlike a TaskGroup, raise the first error as itself, so that callers can tell an outage by type."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
