import pytest

from intentd_cli.local.redis_server import RedisServer
from tests.integration.faults.site import Site


@pytest.fixture
def start_redis(tmp_path):
    servers = []

    def start(*arguments, kind=RedisServer):
        servers.append(kind(tmp_path / f"redis-{len(servers)}", arguments=[*map(str, arguments)]))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def new_site(stack_variables, tmp_path, start_redis):
    """On the shared Kafka unless told otherwise. Keyword arguments are settings."""
    sites = []

    def make(partitions=1, **settings):
        variables = {f"INTENTD_{name.upper()}": str(value) for name, value in settings.items()}
        sites.append(Site(stack_variables | variables, tmp_path, partitions))
        return sites[-1]

    yield make
    for site in sites:
        site.close()
