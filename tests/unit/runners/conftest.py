import pytest

from tests.unit.runners.host import Host


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    yield host
    host.end_supervisors()
