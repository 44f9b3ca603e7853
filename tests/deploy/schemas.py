"""Checks events against the committed schemas."""

import json

from jsonschema import Draft7Validator

from intentd.events import TYPE_PREFIX
from tests.deploy.programs import REPOSITORY

SCHEMAS = REPOSITORY / "schemas"


def problems_of(event):
    schema = json.loads((SCHEMAS / "events" / f"{event['type'].removeprefix(TYPE_PREFIX)}.json").read_text())
    return [f"{error.json_path}: {error.message}" for error in Draft7Validator(schema).iter_errors(event)]
