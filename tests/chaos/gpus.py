"""GPUs whose resets are real processes, and what those processes say that they did."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tests.promises import JobRun


class Model(NamedTuple):
    device_id: str
    bus: str
    reset_seconds: int


RECOVERS, FAILS, HANGS = MODELS = (
    Model("0xe20b", "02", 60),
    Model("0xe20c", "03", 60),
    Model("0xe20d", "04", 4),
)

_CONFIG = """
[clusters."*"]
runner = "command"
state_dir = "{folder}/state"
max_concurrent_nodes = 2
pause_after_failures = 0

[clusters."*".commands]
slot = ["sh", "{script}", "{folder}/runs", "{{job}}", "{{node}}", "{{pci_address}}"]
drain = ["true"]
release = ["true"]
stopped = ["true"]
"""


def write_config(folder):
    (folder / "runs").write_text("")
    path = folder / "executor.toml"
    path.write_text(_CONFIG.format(folder=folder, script=Path(__file__).with_name("reset.sh")))
    return path


def node_name(cluster, number):
    return f"{cluster}-n{number}"


def read_runs(folder):
    starts, ends = [], {}
    for line in (folder / "runs").read_text().splitlines():
        what, job, node, address, pid, seconds = line.split()
        time = datetime.fromtimestamp(float(seconds), UTC)
        if what == "started":
            starts.append((job, node, address, pid, time))
        else:
            ends[job, pid] = (time, what)
    # A deadline runs from the supervisor's start, which on a busy machine is well before the command's.
    supervised = {
        path.parent.name: datetime.fromtimestamp(json.loads(path.read_text())["started_at"], UTC)
        for path in (folder / "state").rglob("start.json")
    }
    runs = []
    for job, node, address, pid, started_at in starts:
        [model] = [model for model in MODELS if model.bus == address.split(":")[1]]
        stopped_at, ending = ends.get((job, pid), (None, None))
        deadline = supervised[job] + timedelta(seconds=model.reset_seconds)
        runs.append(JobRun(node.rpartition("-n")[0], node, job, started_at, stopped_at, deadline, ending))
    return runs
