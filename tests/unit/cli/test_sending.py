"""How a wait for outcomes ends when Kafka is slow or refuses."""

import asyncio
from types import SimpleNamespace

import pytest

from intentd.client import Receipt
from intentd.errors import Denied, Unavailable
from intentd_cli.errors import CommandError
from intentd_cli.sending import report_outcomes
from tests.unit.cli.test_client import intent, operation

RECEIPT = Receipt("prod", "op", "prod/intents/op", {})


async def test_time_that_runs_out_after_the_last_outcome_is_no_failure(capsys):
    async def answers(*_, **__):
        yield RECEIPT, operation(intent(), "op")
        await asyncio.Future()

    await report_outcomes(SimpleNamespace(answers=answers), [RECEIPT], 0, as_json=False)
    assert "Succeeded" in capsys.readouterr().out


@pytest.mark.parametrize(("error", "status"), [(Unavailable, 3), (Denied, 1)])
async def test_a_refusal_is_told_from_an_outage(error, status):
    async def answers(*_, **__):
        raise error("no")
        yield

    with pytest.raises(CommandError, match="The request stands") as raised:
        await report_outcomes(SimpleNamespace(answers=answers), [RECEIPT], None, as_json=False)
    assert raised.value.status == status
