"""One installation, grown through a backlog from 10,000 open operations to 100,000."""

import asyncio
from itertools import chain, cycle, islice, repeat

from tests.bench.driver import driving
from tests.bench.sites import new_site, own_cpu_seconds


async def measure_growth(rig, sizes):
    few, many = sizes.pools, range(10 * len(sizes.pools))
    async with new_site(rig) as site, driving(site) as driver:
        await site.start_intentd()
        empty = site.redis_bytes()
        await driver.send(site.fleet.observations(few))
        await site.caught_up()
        observed = site.redis_bytes()
        await driver.play([[site.fleet.begin(pool)] for pool in few], len(few))
        await site.caught_up()
        opened = site.redis_bytes()
        among_few = await _cpu_us_per_event(site, driver, few)
        ended = site.redis_bytes()

        site.stop()
        backlog_seconds = await _start_on_backlog(site, driver, many[len(few) :], sizes.count(500_000))
        among_many = await _cpu_us_per_event(site, driver, [10 * pool + pool % 10 for pool in few])
        return {
            "cpu_us_per_event": {"10000_open": among_few, "100000_open": among_many},
            "peak_rss_mib": site.peak_rss_mib(),
            "backlog_seconds": backlog_seconds,
            "idle_cpu_percent": await _idle_cpu_percent(site, sizes.seconds(5)),
            "redis_bytes": {
                "per_node_pool": (observed - empty) / len(few),
                "per_open_operation": (opened - observed) / len(few),
                "per_ended_operation": (ended - opened) / (2 * len(few)),
            },
        }


async def _cpu_us_per_event(site, driver, pools):
    """Each pool's open operation succeeds, an intent is rejected, and a new operation takes its place."""
    fleet = site.fleet
    scripts = [[fleet.finish(pool), fleet.reject(pool), fleet.begin(pool)] for pool in pools]
    before, records = site.cpu_seconds(), await site.record_counts()
    await driver.play(scripts, len(scripts) // 4)
    await site.caught_up()
    used = own_cpu_seconds(site.cpu_seconds_since(before))
    return 1e6 * used / (await site.record_counts() - records).total()


async def _start_on_backlog(site, driver, pools, records):
    """Half are reports of the new pools, and half their intents and retries of those. Returns the seconds."""
    steps = [site.fleet.begin(pool) for pool in pools]
    reports = chain.from_iterable(map(site.fleet.observations, repeat(pools)))
    await driver.send(islice(reports, records // 2))
    await driver.send(islice(cycle(step.message for step in steps), records // 2))
    driver.expect(steps, repeat(0))
    began = asyncio.get_running_loop().time()
    await site.start_intentd()
    await site.caught_up()  # No answer comes until the resolver has read all reports, which can take long.
    await driver.delays()
    return asyncio.get_running_loop().time() - began


async def _idle_cpu_percent(site, seconds):
    before = site.cpu_seconds()
    await asyncio.sleep(seconds)
    return {name: 100 * used / seconds for name, used in site.cpu_seconds_since(before).items()}
