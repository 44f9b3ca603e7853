import os
import subprocess
import sys

import pytest

from tests.simulation.scenario import simulate


@pytest.mark.parametrize("seed", range(1, 26))
def test_every_promise_holds(seed):
    result = simulate(seed)
    assert [str(violation) for violation in result.violations] == []
    assert result.fault_counts


def _python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True, check=True
    ).stdout


def test_a_seed_gives_the_same_history_in_any_process_and_after_any_other_seed():
    here = [simulate(seed).digest() for seed in (1, 2, 3)]
    script = (
        "from tests.simulation.scenario import simulate; print(*(simulate(n).digest() for n in (3, 2, 1)))"
    )
    for hash_seed in ("1", "2"):
        assert _python("-c", script, PYTHONHASHSEED=hash_seed).split() == here[::-1]
    assert len(set(here)) == 3
