"""Upgrade a node pool and wait for the outcome.

python examples/upgrade_with_client.py prod-1 workers 4.20.15 change-1234
"""

import asyncio
import sys

from intentd.client import Client, DeadLettered
from intentd.events import SetNodePoolVersion


async def upgrade(cluster: str, pool: str, version: str, change_id: str) -> str | None:
    """Returns what went wrong, if anything. With the same `change_id` it is safe to run again."""
    async with Client.connect() as client:
        intent = SetNodePoolVersion(cluster=cluster, node_pool=pool, version=version)
        try:
            outcome = await client.run(intent, id=change_id)
        except DeadLettered as refusal:
            return str(refusal)
    if outcome.error:
        return f"{outcome.error.code}: {outcome.error.message}"
    print(f"{pool} runs {outcome.resolved_version}")
    return None


if __name__ == "__main__":
    sys.exit(asyncio.run(upgrade(*sys.argv[1:])))
