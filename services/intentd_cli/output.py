"""Everything the commands print.

Text from events is other people's input, so none of it is read as markup or reaches the terminal as
a control character.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from pydantic.alias_generators import to_camel
from rich.console import Console
from rich.text import Text

from intentd.events.model import Model, to_json

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]

Cell = str | int | Text | None

_GAP = 2
_NARROWEST_TEXT = 36

# Controls other than line feed and tab, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """`text` as it stands, with control characters spelled out."""
    return Text(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text), style)


def console(*, stderr: bool = False) -> Console:
    terminal = Console(stderr=stderr)
    # In a pipe there is no width to fit, and a wrapped row would defeat grep.
    return terminal if terminal.is_terminal else Console(stderr=stderr, width=10_000)


def say(*parts: Cell, style: str = "", stderr: bool = False) -> None:
    line = Text(" ", style).join(_text(part) for part in parts if part)
    console(stderr=stderr).print(line, soft_wrap=True)


def print_json(data: object) -> None:
    """One line for one value, so that a stream of them is JSON Lines."""
    print(json.dumps(data), flush=True)


def fields_of(entity: Model, names: Iterable[str]) -> dict[str, Any]:
    """For `print_json`. Unlike the entity's stored form, it leaves out only None."""
    values = {to_camel(name): value for name in names if (value := getattr(entity, name)) is not None}
    fields: dict[str, Any] = json.loads(to_json(values))
    return fields


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[Cell]], *, empty: str = "None.", stderr: bool = False
) -> None:
    """Only the last column wraps, so that ids can be copied. With too little room it goes below its row."""
    body = [[_text(cell) for cell in row] for row in rows]
    if body:
        _print_rows([[plain(column.upper(), "bold") for column in columns], *body], console(stderr=stderr))
    else:
        say(empty, stderr=True)


def print_fields(fields: Mapping[str, Cell], *, stderr: bool = False) -> None:
    """One thing, a field a line. Empty fields are left out."""
    rows = [[plain(name, "bold"), _text(value)] for name, value in fields.items() if value]
    _print_rows(rows, console(stderr=stderr))


def age(since: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - since).total_seconds()))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def moment(time: datetime | None) -> str | None:
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%SZ") if time else None


def _text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else plain("" if cell is None else str(cell))


def _print_rows(rows: Sequence[Sequence[Text]], out: Console) -> None:
    *widths, last_width = (max(cell.cell_len for cell in column) for column in zip(*rows, strict=True))
    indent = sum(widths) + _GAP * len(widths)
    below = out.width - indent < min(last_width, _NARROWEST_TEXT)
    indent = _GAP if below else indent
    lines = []
    for *cells, last in rows:
        start = Text().join(
            cell + " " * (width + _GAP - cell.cell_len) for cell, width in zip(cells, widths, strict=True)
        )
        wrapped = list(last.wrap(out, max(1, out.width - indent))) if last else []
        lines.append(start if below or not wrapped else start + wrapped.pop(0))
        lines += [Text(" " * indent) + line for line in wrapped]
    for line in lines:
        line.rstrip()
    out.print(Text("\n").join(lines), soft_wrap=True)
