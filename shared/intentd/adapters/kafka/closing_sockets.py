"""Lets aiokafka take a write to a socket that has just been reset as the lost connection that it is.

asyncio drops such a write, but uvloop raises RuntimeError, which aiokafka passes to its caller or dies of.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason


def tolerate_closing_sockets() -> None:
    for name in ("send", "_send_sasl_token"):
        setattr(AIOKafkaConnection, name, _guarded(getattr(AIOKafkaConnection, name)))


def _guarded(send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    def guarded(connection: Any, *arguments: Any, **options: Any) -> Any:
        if connection._writer is not None and connection._writer.is_closing():
            connection.close(CloseReason.CONNECTION_BROKEN)  # Now `send` raises KafkaConnectionError.
        return send(connection, *arguments, **options)

    return guarded
