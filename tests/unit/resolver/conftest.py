import pytest

from intentd_version_resolver.graphs.memory import MemoryGraphSource
from tests.unit.resolver.fleet import Fleet
from tests.unit.resolver.questions import document, mesh

GRAPHS = {
    "stable-4.18": document("4.18.1"),
    "stable-4.20": document(
        mesh("4.20.8 4.20.10 4.20.11 4.20.15") + " 4.20.15>4.20.16", Dns="4.20.8>4.20.12"
    ),
    "stable-4.21": document("4.20.8 4.20.15>4.21.1"),
    "candidate-4.20": document("4.20.8>4.20.9"),
}


@pytest.fixture
def fleet(world):
    """One cluster on 4.20.15, with a pool on 4.20.8."""
    fleet = Fleet(world, MemoryGraphSource(GRAPHS))
    fleet.control_plane_runs("4.20.15")
    fleet.pool_runs("4.20.8")
    yield fleet
    assert world.dead_letters() == []
