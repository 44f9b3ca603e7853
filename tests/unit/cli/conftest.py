from tests.harness.command_line import intentd  # noqa: F401
