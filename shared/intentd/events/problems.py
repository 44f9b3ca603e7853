"""Says what is wrong with a value, in words for whoever sent it."""

import reprlib

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from intentd.events.base import Input
from intentd.events.fields import PATTERN_MEANINGS
from intentd.events.operations import ErrorDetail
from intentd.events.reports import DeadLetterReason

_MOST_PROBLEMS = 10

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
_short.maxlevel = 2


def quoted(value: object) -> str:
    """A value for a message: short, and with control characters escaped."""
    return _short.repr(value)


class Refused(Exception):
    """The record becomes a dead letter."""

    def __init__(
        self, reason: DeadLetterReason, message: str, event_id: str | None = None, cluster: str | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.event_id = event_id
        self.cluster = cluster


def field_problem(message: str) -> ErrorDetail:
    return ErrorDetail(code="invalid-field", message=message)


def describe(error: ValidationError, model: type[Input] | None = None, field: str = "") -> list[ErrorDetail]:
    """One message per problem, each naming its field and value."""
    return [
        field_problem(_describe(one, model, field))
        for one in error.errors(include_url=False)[:_MOST_PROBLEMS]
    ]


def _describe(problem: ErrorDetails, model: type[Input] | None, field: str) -> str:
    field = ".".join(ascii(part).strip("'")[:80] for part in problem["loc"]) or field
    context = problem.get("ctx", {})
    match problem["type"]:
        case "missing":
            return f"{field} is required"
        case "extra_forbidden" if model and len(problem["loc"]) == 1:
            known = ", ".join(info.alias or name for name, info in model.model_fields.items())
            return f"{field} is not a field of {model.__name__}, which has {known}"
        case "extra_forbidden":
            return f"{field} is not a known field"
        case "value_error" if isinstance(problem["input"], dict):
            return f"{field}: {context['error']}" if field else str(context["error"])
        case "value_error":
            complaint = str(context["error"])
        case "string_pattern_mismatch":
            complaint = f"must be {PATTERN_MEANINGS[context['pattern']]}"
        case "model_type":
            complaint = "must be an object"
        case _:
            complaint = problem["msg"].partition(" ")[2]
    return f"{field or 'data'} {complaint} (got {quoted(problem['input'])})"
