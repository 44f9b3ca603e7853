"""While a server is down a service stays up, says why it isn't ready, can be stopped, and resumes."""

import asyncio
import signal

import psutil
import pytest

from intentd.adapters.kafka import KafkaLog
from intentd.errors import Unavailable
from intentd.log import Message, Partition
from intentd.settings import Settings
from intentd_cli.local.kafka_server import KafkaServer
from tests.harness.installation import wait_for
from tests.integration.faults.site import ends_cleanly, stop_cleanly


@pytest.fixture
def kafka(tmp_path):
    server = KafkaServer(tmp_path / "kafka")
    server.start()
    yield server
    server.kill()


def wait_until_blamed(process, server_name):
    wait_for(lambda: f"{server_name} at 127.0.0.1" in process.get("/readyz").text)
    assert process.get("/readyz").status_code == 503
    assert process.get("/healthz").status_code == 200


def test_services_outlast_redis(new_site, start_redis):
    redis = start_redis()
    site = new_site(redis_url=redis.url)
    tracker, executor = site.start("operation-tracker", ready=False), site.start("recovery-executor")
    site.apply_plan()
    incident_id = site.wedge("gpu-1")

    redis.kill()
    site.send("ApproveRecovery", incidentId=incident_id, actor="sre")
    wait_until_blamed(executor, "Redis")
    stop_cleanly(tracker)
    started_meanwhile = site.start("operation-tracker", ready=False)
    wait_for(lambda: "waiting for an outage to end" in started_meanwhile.output())
    redis.start()

    assert site.outcome(f"{incident_id}/1").status == "Succeeded"
    assert site.resets() == ["gpu-1"]
    wait_for(lambda: executor.is_ready() and started_meanwhile.is_ready())


def test_services_outlast_kafka(kafka, new_site):
    site = new_site(kafka_bootstrap=kafka.bootstrap)
    resolver, services = site.start("version-resolver", ready=False), site.start()
    wait_for(resolver.is_ready)
    site.apply_plan()

    kafka.kill()
    resolver.terminate()
    wait_until_blamed(services, "Kafka")
    ends_cleanly(resolver)
    kafka.start()

    wait_for(site.reaches_kafka)
    site.recover("gpu-1")
    assert site.resets() == ["gpu-1"]
    stop_cleanly(services)


async def test_closing_during_a_send_to_a_frozen_broker_leaves_no_task_behind(kafka):
    before, log = asyncio.all_tasks(), KafkaLog(Settings(kafka_bootstrap=kafka.bootstrap))
    messages = [Message("topic", None, b"value")]
    await log.create_topics(["topic"], 1)
    await log.publish(messages)
    kafka.send_signal(signal.SIGSTOP)
    wait_for(lambda: psutil.Process(kafka.pid).status() == psutil.STATUS_STOPPED)
    publishing = asyncio.create_task(log.publish(messages))
    await asyncio.sleep(0.1)
    started = asyncio.all_tasks() - before
    await log.close()

    await asyncio.wait(started, timeout=30)
    assert asyncio.all_tasks() <= before
    assert isinstance(publishing.exception(), Unavailable)


class Assignments(asyncio.Queue):
    async def assigned(self, numbers):
        self.put_nowait(numbers)

    async def revoked(self):
        pass


async def test_a_member_rejoins_after_its_client_has_given_up_on_the_group(installation):
    log, assignments = KafkaLog(installation.settings), Assignments()
    prefix = installation.settings.prefix
    member = await log.join(f"{prefix}.group", [f"{prefix}.intents"], assignments)
    assert await assignments.get() == [0, 1]

    # What aiokafka is left with after an error that it doesn't expect.
    member._consumer._coordinator._coordination_task.cancel()
    with pytest.raises(Unavailable):
        await member.poll()
    polling = asyncio.create_task(member.poll())

    assert await assignments.get() == [0, 1]
    installation.send("CancelOperation", operationId="any")
    for number in (0, 1):
        member.seek(Partition(f"{prefix}.intents", number), 0)
    assert [len(fetched.records) for fetched in await polling] == [1]
    await member.close()
    await log.close()
