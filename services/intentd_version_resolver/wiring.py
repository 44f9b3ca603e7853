"""Puts the version-resolver together."""

from random import Random

from intentd.clock import Clock
from intentd.errors import BadSetting
from intentd.metrics import Meter
from intentd.settings import Settings
from intentd_version_resolver.graphs.cache import GraphCache
from intentd_version_resolver.graphs.location import open_graph_source
from intentd_version_resolver.graphs.source import GraphSource
from intentd_version_resolver.service import VersionResolver


def build(
    settings: Settings,
    clock: Clock,
    meter: Meter,
    source: GraphSource | None = None,
    random: Random | None = None,
) -> VersionResolver:
    """A simulation passes its own `source` and a seeded `random`."""
    try:
        source = source or open_graph_source(settings.graph_url, settings.graph_arch, settings.graph_ca_file)
    except ValueError as error:
        raise BadSetting(f"INTENTD_GRAPH_URL or INTENTD_GRAPH_CA_FILE: {error}") from None
    return VersionResolver(GraphCache(source, clock, meter, random or Random()), settings.retention_seconds)
