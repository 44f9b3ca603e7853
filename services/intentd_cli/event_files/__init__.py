"""Files of events as people save them: JSON, JSON Lines or YAML."""

from intentd_cli.event_files.reading import read_submissions

__all__ = ["read_submissions"]
