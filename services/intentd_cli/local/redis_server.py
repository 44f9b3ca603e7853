"""One Redis server that loses no acknowledged write."""

from collections.abc import Sequence
from pathlib import Path

from intentd_cli.local.daemon import LOOPBACK, Daemon, free_port
from intentd_cli.local.programs import find_or_install, version_at_least


def redis_program() -> Path:
    return find_or_install("redis-server", "redis-server >=7", version_at_least(7))


class RedisServer(Daemon):
    """Redis on loopback with its data in `folder`. It restarts on the same port and data.

    `arguments` come after the defaults, and so override them: `["--requirepass", "secret"]`.
    """

    def __init__(self, folder: Path, *, port: int | None = None, arguments: Sequence[str] = ()) -> None:
        super().__init__("redis", folder)
        self.port = port or free_port()
        self.arguments = list(arguments)

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    def start(self, *, detach: bool = False) -> None:
        """Block until the server has loaded its data and accepts connections."""
        defaults = {
            "bind": LOOPBACK,
            "port": str(self.port),
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        options = [word for name, value in defaults.items() for word in (f"--{name}", value)]
        self.spawn([redis_program(), *options, *self.arguments], detach=detach)
        self.wait_until(lambda: "Ready to accept connections" in self.output())
