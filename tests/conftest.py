pytest_plugins = ["tests.harness.stack"]
