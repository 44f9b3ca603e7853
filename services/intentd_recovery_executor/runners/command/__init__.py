"""Runs recoveries as local processes, for bare metal and Slurm."""

from intentd_recovery_executor.runners.command.runner import CommandRunner

__all__ = ["CommandRunner"]
