"""What deploy/generate.py writes is committed, current and valid."""

import json
import sys

import pytest
from jsonschema import Draft7Validator

from intentd.events import EVENT_TYPES, TYPE_PREFIX
from tests.deploy.programs import DEPLOY, REPOSITORY, asyncapi_parser, run
from tests.deploy.schemas import SCHEMAS, problems_of


def test_the_committed_files_are_what_the_code_generates(tmp_path):
    run(sys.executable, DEPLOY / "generate.py", tmp_path)
    folders = {file.parent.relative_to(tmp_path) for file in tmp_path.rglob("*.json")}
    assert SCHEMAS.relative_to(REPOSITORY) in folders

    def files(root):
        return {(each / f.name, f.read_text()) for each in folders for f in (root / each).glob("*.json")}

    stale = sorted({str(path) for path, _ in files(tmp_path) ^ files(REPOSITORY)})
    assert not stale, "run `make generate`"


def test_asyncapis_own_parser_finds_every_event_and_no_problem():
    found = json.loads(run(*asyncapi_parser(), SCHEMAS / "asyncapi.json"))
    assert found["problems"] == []
    assert sorted(found["messages"]) == sorted(EVENT_TYPES)


def test_each_event_schema_is_valid_json_schema():
    for model in EVENT_TYPES.values():
        Draft7Validator.check_schema(json.loads((SCHEMAS / "events" / f"{model.__name__}.json").read_text()))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, None),
        ({"nodepool": "workers"}, "'nodepool' was unexpected"),
        ({"version": 4.20}, "4.2 is not of type 'string'"),
        ({"cluster": "a/b"}, "does not match"),
        ({"rolloutTimeoutSeconds": 0}, "less than the minimum"),
    ],
)
def test_an_intents_schema_refuses_what_the_services_would(change, problem):
    data = {"cluster": "prod-1", "nodePool": "workers", "version": "4.20.9"} | change
    problems = problems_of({"id": "op-1", "type": TYPE_PREFIX + "SetNodePoolVersion", "data": data})
    assert [problem in each for each in problems] == ([True] if problem else [])
