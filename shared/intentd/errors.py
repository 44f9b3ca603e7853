"""Errors are temporary or permanent by type. Each message is written for an operator."""


class Unavailable(Exception):
    """Kafka or Redis did not answer. The call may still have taken effect; try again later."""


class Fatal(Exception):
    """Going on would be unsafe or pointless until a person acts."""


class Misconfigured(Fatal):
    """A setting, a topic or a server is not as intentd needs it."""


class StateLost(Fatal):
    """Redis and Kafka disagree about what has been processed."""
