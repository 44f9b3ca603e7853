"""Merges conditions and Job verdicts into one outcome per operation."""
