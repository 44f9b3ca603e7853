"""The three services as processes on the real stack, shared by these tests. Each test has its own cluster."""

import json
import uuid

import pytest

from intentd_cli.demo.gpus import ProcessGpus
from intentd_cli.demo.graph_service import graph_service
from intentd_cli.demo.processes import initialise, service_processes
from intentd_cli.demo.stories import story_variables
from tests.harness.command_line import intentd as bare_intentd  # noqa: F401


@pytest.fixture(scope="package")
def gpus(tmp_path_factory):
    return ProcessGpus(tmp_path_factory.mktemp("gpus"))


@pytest.fixture(scope="package")
def variables(stack, gpus, tmp_path_factory):
    with graph_service() as graph:
        variables = (
            stack.variables | story_variables(graph, gpus) | {"INTENTD_PREFIX": f"cli{uuid.uuid4().hex[:8]}"}
        )
        initialise(variables)
        with service_processes(variables, tmp_path_factory.mktemp("services")):
            yield variables


@pytest.fixture
def intentd(bare_intentd, variables, monkeypatch):  # noqa: F811
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return bare_intentd


@pytest.fixture
def send(intentd):
    def send(kind, *options, id=None, expect=0, **data):
        event = {"id": id or uuid.uuid4().hex, "type": f"intentd.v1.{kind}", "data": data}
        return intentd("submit", "-", *options, stdin=json.dumps(event), expect=expect)

    return send


@pytest.fixture
def cluster(send):
    """Its control plane runs 4.20.15, and its pool `workers` 4.20.8."""
    name = f"c-{uuid.uuid4().hex[:8]}"
    send("ClusterObserved", cluster=name, activeVersions=["4.20.15"])
    send("NodePoolObserved", cluster=name, nodePool="workers", activeVersions=["4.20.8"])
    return name
