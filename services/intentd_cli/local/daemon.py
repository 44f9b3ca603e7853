"""A background process that can be found and stopped again, from any process."""

import fcntl
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from intentd_cli.local.errors import LocalStackError

LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.05


def free_port() -> int:
    """It is left in TIME_WAIT, so for a minute the kernel hands it to nobody else. A server can still bind it."""
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


class Daemon:
    """A process group with a pid file and a log in `folder`.

    The process inherits a lock on its pid file, which the kernel releases when it exits. A pid counts
    only while that lock is held, so a stranger that was given the same pid later is never signalled.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder.absolute()
        self.log_file = self.folder / f"{name}.log"
        self._pid_file = self.folder / f"{name}.pid"
        self._children: list[subprocess.Popen[bytes]] = []
        self._log_start = 0

    @property
    def pid(self) -> int | None:
        """The process's id, or None if it isn't running."""
        with suppress(FileNotFoundError), self._pid_file.open() as pid_file:
            try:
                fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(pid_file.read() or 0) or None
        return None

    def spawn(
        self, command: Sequence[str | Path], *, env: Mapping[str, str] | None = None, detach: bool = False
    ) -> None:
        """Start `command`. Unless detached it dies with this process, even if this one is killed."""
        if self.pid is not None:
            raise LocalStackError(f"{self.name} is already running in {self.folder}, as process {self.pid}")
        self.kill()
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._pid_file.open("w") as pid_file, self.log_file.open("ab") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._log_start = log.tell()
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=detach,
                process_group=None if detach else 0,
            )
            pid_file.write(str(process.pid))
        self._children.append(process)
        if not detach:
            # Its input closes when this process ends, however it ends; it then kills its own group.
            watchdog = ["/bin/sh", "-c", "trap '' TERM HUP; read _; kill -KILL 0"]
            self._children.append(
                subprocess.Popen(watchdog, stdin=subprocess.PIPE, process_group=process.pid)
            )

    def wait_until(self, ready: Callable[[], bool], timeout_seconds: float = 180) -> None:
        """Block until `ready`. If the process exits or time runs out, raise with the end of its log."""
        deadline = time.monotonic() + timeout_seconds
        while not ready():
            if self.pid is None or time.monotonic() > deadline:
                what = "exited" if self.pid is None else f"wasn't ready in {timeout_seconds:.0f} s"
                self.kill()
                tail = "\n".join(self.output().splitlines()[-15:])
                raise LocalStackError(f"{self.name} {what}. The end of {self.log_file}:\n{tail}")
            time.sleep(POLL_SECONDS)

    def output(self) -> str:
        """What the process has logged since it was last spawned."""
        with self.log_file.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def send_signal(self, signal_number: int) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal_number)

    def stop(self, timeout_seconds: float = 30) -> None:
        """Ask the process to end, and kill it if it hasn't in time. Does nothing if it isn't running."""
        self.send_signal(signal.SIGTERM)
        self._wait_for_exit(timeout_seconds)
        self.kill()

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._wait_for_exit(30)
        while self._children:
            self._children.pop().communicate()

    def _wait_for_exit(self, timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        while self.pid is not None and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
