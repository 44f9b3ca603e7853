"""Runs the `intentd` command inside the test's process, which saves a second of imports a call."""

import io
import json
import os
from typing import NamedTuple

import pytest

from intentd_cli.main import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def intentd(capsys, monkeypatch):
    """`intentd("status", "op-1", expect=0)` runs the command and checks its exit status."""
    for name in [name for name in os.environ if name.startswith("INTENTD_") or name == "FORCE_COLOR"]:
        monkeypatch.delenv(name)

    def run(*arguments, expect=0, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        ran = Ran(exited.value.code, *capsys.readouterr())
        assert ran.status == expect, ran
        return ran

    return run
