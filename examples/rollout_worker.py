"""A rollout worker: it consumes `rollouts`, acts, and reports what the fleet then runs.

    python examples/rollout_worker.py STATE_FILE COMMAND...

It runs `COMMAND... CLUSTER POOL VERSION` for each rollout; POOL is empty for a control plane. The command
must be safe to repeat, since a crash before the commit brings its rollout back. One rollout runs at a time,
and a cancel doesn't interrupt it.
"""

import asyncio
import json
import shelve
import sys
from datetime import UTC, datetime

from aiokafka import AIOKafkaConsumer

from intentd.client import Client
from intentd.events import ClusterObserved, NodePoolObserved, Observation, RolloutFailed, RolloutRequested
from intentd.settings import load_settings


async def roll_out(rollout: RolloutRequested, command: list[str]) -> Observation:
    cluster, pool, version = rollout.cluster, rollout.node_pool, rollout.version
    process = await asyncio.create_subprocess_exec(*command, cluster, pool or "", version)
    if status := await process.wait():
        message = f"the rollout command exited {status}"
        return RolloutFailed(cluster=cluster, operation_id=rollout.operation_id, message=message)
    if pool:
        return NodePoolObserved(cluster=cluster, node_pool=pool, active_versions=[version])
    return ClusterObserved(cluster=cluster, active_versions=[version])


async def work(state_file: str, *command: str) -> None:
    settings = load_settings()
    consumer = AIOKafkaConsumer(
        f"{settings.prefix}.rollouts",
        bootstrap_servers=settings.kafka_bootstrap,
        group_id=f"{settings.prefix}.rollout-worker",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        max_poll_interval_ms=6 * 3600 * 1000,  # as long as a rollout may take
    )
    with shelve.open(state_file) as revisions:
        async with consumer, Client.connect(settings) as client:
            async for record in consumer:
                event = json.loads(record.value)
                subject, revision = event["subject"], event["data"]["revision"]
                # Delivery is at least once, and a late repeat would take the fleet back to an old version.
                if revision > revisions.get(subject, 0):
                    if event["type"] == "intentd.v1.RolloutRequested":
                        rollout = RolloutRequested.from_dict(event["data"])
                        if datetime.now(UTC) < rollout.deadline:
                            await client.submit(await roll_out(rollout, list(command)))
                    revisions[subject] = revision
                    revisions.sync()
                await consumer.commit()


if __name__ == "__main__":
    asyncio.run(work(*sys.argv[1:]))
