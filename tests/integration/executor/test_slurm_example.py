"""The guide's worked example, taken from the page itself, against stand-ins for `ssh` and `scontrol`."""

import os
import re
from pathlib import Path

import yaml

from intentd.client import Submission

GUIDE = Path(__file__).parents[3] / "docs" / "recovery.md"

SCONTROL = """#!/bin/sh
cd "$(dirname "$0")"
[ "$1" = show ] && exec cat node
echo "$*" >> calls
case "$*" in
  *State=DRAIN*) echo "State=IDLE+DRAIN Reason=intentd" > node ;;
  *) echo "State=IDLE" > node ;;
esac
"""
SSH = '#!/bin/sh\necho "ssh $*" >> "$(dirname "$0")/calls"\n'


def example(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE.read_text(), re.DOTALL)[-1]


async def test_the_example_drains_resets_and_resumes_its_node(cluster):
    folder = cluster.folder
    for name, script in {"slurm-node": example("bash"), "scontrol": SCONTROL, "ssh": SSH}.items():
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    (folder / "node").write_text("State=ALLOCATED")
    (folder / "executor.toml").write_text(example("toml").replace("/var/lib/intentd", str(folder)))
    cluster.start_executor(PATH=f"{folder}{os.pathsep}{os.environ['PATH']}")

    plan, report = yaml.safe_load(example("yaml"))
    await cluster.client.send([Submission.parse(plan), Submission.parse(report)])
    incident = await cluster.incident("waiting-approval")
    await cluster.approve(incident)
    await cluster.incident("verifying")
    await cluster.client.send([Submission.parse({**report, "data": {**report["data"], "health": "healthy"}})])

    assert (await cluster.attempt(incident)).status == "Succeeded"
    await cluster.released()
    assert (folder / "calls").read_text().splitlines() == [
        "update NodeName=gpu-017 State=DRAIN Reason=intentd",
        "ssh -o BatchMode=yes gpu-017 sudo nvidia-smi --gpu-reset -i 0000:1b:00.0",
        "update NodeName=gpu-017 State=RESUME",
    ]
