"""The production runtime and all three services under seeded faults, on a virtual clock."""
