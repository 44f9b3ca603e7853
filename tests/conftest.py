pytest_plugins = [
    "tests.harness.stack",
    "tests.harness.control_plane",
    "tests.harness.world",
    "tests.harness.installation",
]
