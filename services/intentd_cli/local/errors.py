"""What can go wrong with the local stack."""


class LocalStackError(Exception):
    """A program can't be had or won't start. The message is written for the user."""
