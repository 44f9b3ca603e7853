"""Kafka and Redis together, with their data in one folder."""

import json
import os
from pathlib import Path

from intentd_cli.local.cache import exclusively
from intentd_cli.local.daemon import accepts_connections, free_port
from intentd_cli.local.errors import LocalStackError
from intentd_cli.local.kafka_server import KafkaServer
from intentd_cli.local.redis_server import RedisServer


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "intentd" / "local"


class LocalStack:
    """Keeps its ports from one `up` to the next, unless another program has taken one meanwhile."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.kafka = KafkaServer(self.folder / "kafka")
        self.redis = RedisServer(self.folder / "redis")
        self._ports_file = self.folder / "ports.json"

    @property
    def variables(self) -> dict[str, str]:
        """The settings that reach this stack, once it is up."""
        return {"INTENTD_KAFKA_BOOTSTRAP": self.kafka.bootstrap, "INTENTD_REDIS_URL": self.redis.url}

    def up(self, *, detach: bool = False) -> None:
        """Start whatever isn't running. If that fails, what this call started is stopped again."""
        with exclusively(self.folder / "lock", waiting=f"Waiting for another command on {self.folder} ..."):
            self._choose_ports()
            stopped = [server for server in (self.redis, self.kafka) if server.pid is None]
            try:
                for server in stopped:
                    server.start(detach=detach)
            except BaseException:
                for server in stopped:
                    server.kill()
                raise

    def down(self) -> list[str]:
        """Stop both servers, keeping their data. Returns the names of those that were running."""
        running = [server.name for server in (self.kafka, self.redis) if server.pid is not None]
        self.kafka.stop()
        self.redis.stop()
        return running

    def kill(self) -> None:
        """The quick way down, for data that is about to be deleted."""
        self.kafka.kill()
        self.redis.kill()

    def _choose_ports(self) -> None:
        kafka, redis = self.kafka, self.redis
        if self._ports_file.exists():
            try:
                kafka.port, kafka.controller_port, redis.port = map(
                    int, json.loads(self._ports_file.read_text())
                )
            except (ValueError, TypeError) as error:
                raise LocalStackError(
                    f"{self._ports_file} is damaged ({error}). Run `intentd local down`, then delete it."
                ) from error
        if kafka.pid is None:
            kafka.port, kafka.controller_port = _if_free(kafka.port), _if_free(kafka.controller_port)
        if redis.pid is None:
            redis.port = _if_free(redis.port)
        self._ports_file.write_text(json.dumps([kafka.port, kafka.controller_port, redis.port]))


def _if_free(port: int) -> int:
    return free_port() if accepts_connections(port) else port
