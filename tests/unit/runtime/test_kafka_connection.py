import asyncio
import socket

import pytest
import uvloop
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.metadata import MetadataRequest

from intentd.adapters.kafka.connection import Connector
from intentd.errors import Unavailable
from intentd.settings import Settings


async def send_after_a_reset(loop_turns):
    ours, theirs = socket.socketpair()
    connection = AIOKafkaConnection("broker", 9092)
    connection._reader, connection._writer = await asyncio.open_connection(sock=ours)
    connection._read_task = connection._create_reader_task()
    connection._versions = {MetadataRequest.API_KEY: (0, 5)}
    ours.send(b"unread, so that closing is a reset")
    await asyncio.sleep(0.01)
    theirs.close()
    for _ in range(loop_turns):
        await asyncio.sleep(0)
    async with Connector(Settings.model_construct(), "test").limited():
        await connection.send(MetadataRequest([]))


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("loop_turns", range(6))
def test_a_request_just_after_a_reset_is_an_outage(run, loop_turns):
    with pytest.raises(Unavailable):
        run(send_after_a_reset(loop_turns))
