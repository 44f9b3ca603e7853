"""Chooses the graph source that a `GRAPH_URL` names."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from intentd_version_resolver.graphs.folder import FolderGraphSource
from intentd_version_resolver.graphs.http import HttpGraphSource
from intentd_version_resolver.graphs.source import GraphSource


def open_graph_source(location: str, arch: str, ca_file: Path | None = None) -> GraphSource:
    """Raises ValueError if `location` is neither an HTTP URL nor a path."""
    if "://" not in location:
        return FolderGraphSource(Path(location).expanduser())
    url = urlsplit(location)
    if url.scheme == "file":
        return FolderGraphSource(Path(unquote(url.path)))
    if url.scheme in ("http", "https"):
        return HttpGraphSource(location, arch, ca_file)
    raise ValueError(f"graphs cannot be read over {url.scheme}://; give an http or https URL, or a folder")
