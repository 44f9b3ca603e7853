"""The `intentd` command, the local stack and the demo."""
