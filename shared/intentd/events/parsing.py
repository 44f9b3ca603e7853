"""Reads a user's bytes as JSON, within limits."""

import json
from typing import Any, NoReturn

from intentd.events.problems import Refused, quoted
from intentd.events.reports import DeadLetterReason

MAX_RECORD_BYTES = 256 * 1024
MAX_DEPTH = 32


def parse_json(value: bytes | None) -> Any:
    """Takes UTF-8, -16 or -32, with or without a BOM. Raises Refused."""
    if not value:
        raise Refused(DeadLetterReason.UNREADABLE, "the record has no value")
    if len(value) > MAX_RECORD_BYTES:
        raise Refused(
            DeadLetterReason.TOO_LARGE, f"the record has {len(value)} bytes, over the limit of 256 KiB"
        )
    try:
        document = _decoder.decode(value.decode(json.detect_encoding(value)))
    except RecursionError:
        _refuse_depth()
    except ValueError as error:
        raise Refused(DeadLetterReason.UNREADABLE, f"the record is not valid JSON: {error}") from None
    if value.count(b"{") + value.count(b"[") > MAX_DEPTH:
        _check_depth(document)
    return document


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if any(isinstance(value, dict | list) for value in level):
        _refuse_depth()


def _refuse_depth() -> NoReturn:
    raise Refused(DeadLetterReason.TOO_DEEP, f"the record is nested over {MAX_DEPTH} levels deep") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two equal keys wins, so neither does."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {quoted(key)} appears twice")
        members[key] = value
    return members


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant)
