"""Simulated GPUs, whose resets do as the story tells them. No hardware is touched."""

import json
import time
from pathlib import Path
from typing import Literal, Protocol

from intentd.clock import Clock
from intentd_recovery_executor.config import ExecutorConfig, parse_config
from intentd_recovery_executor.runners.command.state_dir import StateDir
from intentd_recovery_executor.runners.command.supervisor.job_folder import JobFolder
from intentd_recovery_executor.runners.memory import MemoryRunner, Script

Ending = Literal["succeed", "fail", "vanish"]
CLUSTER = "gpu-east"

_RESET_SECONDS = 0.3
_FAILURE = "simulated GPU: no answer on the PCI bus after the reset"
_RESET_SCRIPT = f"""\
folder=$1 jobs=$2 job=$3
echo "$job" >> "$folder/resets"
sleep {_RESET_SECONDS}
case $(cat "$folder/ending") in
    fail) echo "{_FAILURE}"; exit 1 ;;
    vanish) rm -r "${{jobs:?}}/${{job:?}}" ;;
esac
"""


class Gpus(Protocol):
    description: str

    def end_next_reset(self, ending: Ending) -> None: ...

    def resets(self) -> list[str]:
        """The Jobs that really ran, as the GPUs saw it and not as intentd reports it."""


def _config_text(folder: Path) -> str:
    state_dir = folder / "state"
    reset = ["sh", str(folder / "reset.sh"), str(folder), str(StateDir(state_dir).jobs(CLUSTER)), "{job}"]
    return f"""\
[clusters.{CLUSTER}]
runner = "command"
state_dir = {json.dumps(str(state_dir), ensure_ascii=False)}

[clusters.{CLUSTER}.commands]
slot = {json.dumps(reset, ensure_ascii=False)}
stopped = ["true"]
"""


class ProcessGpus:
    """Each reset is a real process, started by the command runner from `config_file`."""

    description = "The GPUs are simulated. Each Job is a real process."

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        self.config_file = self._folder / "executor.toml"
        self.config_file.write_text(_config_text(self._folder), encoding="utf-8")
        (self._folder / "reset.sh").write_text(_RESET_SCRIPT)
        (self._folder / "resets").write_text("")

    def end_next_reset(self, ending: Ending) -> None:
        (self._folder / "ending").write_text(ending)

    def resets(self) -> list[str]:
        return (self._folder / "resets").read_text().split()

    def wait_for_jobs(self, timeout_seconds: float = 10) -> None:
        """Jobs outlive the executor by design, so an interrupted story must see them out."""
        deadline = time.monotonic() + timeout_seconds
        for path in StateDir(self._folder / "state").jobs(CLUSTER).glob("*"):
            while _is_running(path) and time.monotonic() < deadline:
                time.sleep(0.05)


def _is_running(job: Path) -> bool:
    try:
        with JobFolder(job) as folder:
            return folder.is_supervised()
    except FileNotFoundError:
        return False


class MemoryGpus:
    description = "The GPUs and their Jobs are simulated."

    def __init__(self, clock: Clock) -> None:
        self.runner = MemoryRunner(clock)
        # Only its limits and its reset's name count: the runner above stands in for the commands.
        self.config: ExecutorConfig = parse_config(_config_text(Path("/unused")))

    def end_next_reset(self, ending: Ending) -> None:
        self.runner.next_scripts.append(Script(ending, _RESET_SECONDS, _FAILURE if ending == "fail" else ""))

    def resets(self) -> list[str]:
        return [run.spec.name for run in self.runner.runs]
