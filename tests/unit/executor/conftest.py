import pytest

from intentd import metrics
from tests.unit.executor.fleet import Fleet


@pytest.fixture
def fleet():
    fleet = Fleet()
    yield fleet
    fleet.close()
    assert fleet.metric(metrics.BUGS) == 0, "a service raised: see the captured log"


@pytest.fixture
def planned(fleet):
    """A fleet whose one model of GPU has a plan with the default timeouts."""
    fleet.plan()
    return fleet
