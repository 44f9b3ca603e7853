"""Where graphs come from."""

from typing import Protocol

EMPTY_CHANNEL = b'{"nodes": [], "edges": []}'


class GraphSource(Protocol):
    async def fetch(self, channel: str) -> bytes:
        """One attempt to read a channel, which may hang: the caller sets the time limit.

        An unknown channel is a real answer, with no nodes. An outage, or a body past the size limit,
        raises GraphUnavailable.
        """

    async def close(self) -> None: ...
