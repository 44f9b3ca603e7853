"""What the Redis store adds to its contract for the sake of failovers."""

import pytest

from intentd.adapters.redis import RedisStore
from intentd.errors import Unavailable
from intentd.settings import Settings
from intentd.store import Changes, ShardId
from intentd_cli.local.daemon import LOOPBACK, free_port
from tests.harness.installation import wait_for
from tests.integration.faults.redis_groups import command

SHARD = ShardId("service", 0)


async def test_two_owners_given_one_epoch_cannot_both_commit_a_batch(start_redis):
    redis = start_redis()
    first, second = (RedisStore(Settings(redis_url=redis.url)) for _ in range(2))
    epoch = (await first.acquire(SHARD)).epoch
    command(redis, "FLUSHALL")
    assert (await second.acquire(SHARD)).epoch == epoch

    assert await first.commit(SHARD, epoch, 1, Changes(b"first"))
    assert not await second.commit(SHARD, epoch, 1, Changes(b"second"))
    assert await first.commit(SHARD, epoch, 1, Changes(b"first"))
    await first.close()
    await second.close()


async def test_a_cluster_node_waits_for_its_replica(start_redis):
    buses = [free_port(), free_port()]
    master, replica = (
        start_redis("--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", 0)
        for bus in buses
    )
    command(master, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    command(replica, "CLUSTER", "MEET", LOOPBACK, master.port, buses[0])
    master_id = command(master, "CLUSTER", "MYID")
    wait_for(lambda: master_id in command(replica, "CLUSTER", "NODES"))
    command(replica, "CLUSTER", "REPLICATE", master_id)
    wait_for(lambda: "cluster_state:ok" in command(master, "CLUSTER", "INFO"))
    wait_for(lambda: command(replica, "INFO").get("master_link_status") == "up")
    store = RedisStore(Settings(redis_url=master.url, redis_wait_replicas=1))

    epoch = (await store.acquire(SHARD)).epoch
    assert await store.commit(SHARD, epoch, 1, Changes(b"checkpoint"))
    assert command(replica, "DBSIZE") == 1
    replica.kill()
    with pytest.raises(Unavailable, match="0 replicas confirmed"):
        await store.acquire(SHARD)
    await store.close()
