"""Runs a service: gather, decide, commit, publish, call. Start reading at rounds.py."""

from intentd.runtime.context import Context, Tuning
from intentd.runtime.meter import PrometheusMeter
from intentd.runtime.replica import Replica

__all__ = ["Context", "PrometheusMeter", "Replica", "Tuning"]
