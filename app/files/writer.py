"""Rows as CSV or JSON Lines that the reader gives back unchanged.

In CSV, a leading apostrophe keeps a cell as text. The patterns for that mean the same to Python
and to DuckDB, which takes the apostrophe off again.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.data.aliases import Longs
from app.data.batch import UNDATED, Batch
from app.data.feedback import Kind
from app.data.fields import format_time
from app.data.items import Item
from app.files.names import EMPTY
from app.files.options import ExportFormat, FileKind
from app.files.roles import ITEM_DATES
from app.lists.query import Entry, ListQuery

# A column of tags is split on the first of these that it holds anywhere.
TAG_SEPARATORS = "|;,"

# What a spreadsheet makes of 12 and of an ISBN. An export escapes real ids of these forms.
WHOLE_FLOAT = r"[0-9]+[.,]0+"
SCIENTIFIC = r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+"

# Text that already looks escaped is escaped again, so exactly one apostrophe always comes off.
_EMPTY = "|".join(map(re.escape, EMPTY))
NEEDS_ESCAPE = rf"'*(?: *[=+\-@\t\r\n]|(?:{WHOLE_FLOAT}|{SCIENTIFIC}|{_EMPTY})$)"
_needs_escape = re.compile(NEEDS_ESCAPE.replace("$", r"\Z")).match

FIELDS = {
    "ratings": ("user_id", "item_id", "rating", "timestamp"),
    "events": ("user_id", "item_id", "type", "timestamp"),
    "items": (
        "item_id",
        "title",
        "tags",
        "available",
        "deleted",
        "description",
        "properties",
        *ITEM_DATES,
    ),
}
_TIME_FORM = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
# A spreadsheet may split on any of these, and so start a cell, and a formula, in mid-text.
_needs_quotes = re.compile(r'[",;\t\r\n]|^ | $').search
_needs_list = re.compile(
    rf"[{TAG_SEPARATORS}]|^[\s\[{{(]|^(?:array|set)\(|\s$|^(?:{_EMPTY})$"
).search


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


@lru_cache(1 << 17, typed=True)
def _csv(value: object) -> str:
    if isinstance(value, tuple):
        value = _json(value) if any(map(_needs_list, value)) else TAG_SEPARATORS[0].join(value)
    if not isinstance(value, str):
        return "" if value is None else _json(value)
    text = "'" + value if _needs_escape(value) else value
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _times(times: Longs, format: ExportFormat) -> list[str]:
    """`format_time` for a column at once, as cells."""
    text = orjson.dumps(times.astype("datetime64[ms]"), option=_TIME_FORM).decode()
    text = text[1:-1].replace("000Z", "Z").replace(f'"{format_time(UNDATED)}"', "null")
    return (text.replace('"', "").replace("null", "") if format == "csv" else text).split(",")


def _each_once(values: NDArray[Any], cell: Callable[[Any], str]) -> list[str]:
    distinct, places = np.unique(values, return_inverse=True)
    cells: list[str] = np.array([*map(cell, distinct.tolist())], object)[places].tolist()
    return cells


def _item_cells(items: Sequence[Item], name: str, format: ExportFormat) -> list[str]:
    values = [getattr(item, "id" if name == "item_id" else name) for item in items]
    if name in ITEM_DATES:
        values = [None if time is None else format_time(time) for time in values]
    if name == "properties" and format == "jsonl":
        return [json or "null" for json in values]
    return [*map(_csv if format == "csv" else _json, values)]


def header(kind: FileKind, format: ExportFormat) -> str:
    return ",".join(FIELDS[kind]) + "\n" if format == "csv" else ""


def lines(kind: FileKind, format: ExportFormat, rows: Batch | Sequence[Item]) -> str:
    cell = _csv if format == "csv" else _json
    if isinstance(rows, Batch):
        columns = [
            _each_once(rows.users, lambda user: cell(rows.user_ids[user])),
            _each_once(rows.items, lambda item: cell(rows.item_ids[item])),
            _each_once(rows.values, cell)
            if kind == "ratings"
            else _each_once(rows.kinds, lambda number: cell(Kind(number).name.lower())),
            _times(rows.times, format),
        ]
    else:
        columns = [_item_cells(rows, name, format) for name in FIELDS["items"]]
    line = ",".join("%s" if format == "csv" else f'"{name}":%s' for name in FIELDS[kind])
    line = f"{line}\n" if format == "csv" else f"{{{line}}}\n"
    return line * len(rows) % tuple(chain.from_iterable(zip(*columns, strict=True)))


def list_header(query: ListQuery, format: ExportFormat) -> str:
    names = ["user_id", "rank", "item_id", "title", "score", "predicted_rating", "source"]
    names += ["because"] * query.explain
    names += [f"properties.{name}" if name in names else name for name in query.properties]
    return ",".join(map(_csv, names)) + "\n" if format == "csv" else ""


def list_lines(user_id: str, entries: list[Entry], query: ListQuery, format: ExportFormat) -> str:
    """A line for each entry in CSV, and one for the whole list in JSON Lines."""
    if format == "jsonl":
        return _json({"user_id": user_id, "items": entries}) + "\n"
    user, rows = _csv(user_id), []
    for rank, entry in enumerate(entries, query.offset + 1):
        rating = "" if entry["predicted_rating"] is None else entry["predicted_rating"]
        item = f"{_csv(entry['item_id'])},{_csv(entry['title'])}"
        row = f"{user},{rank},{item},{entry['score']},{rating},{entry['source']}"
        if query.explain:
            row += f",{_csv(tuple(entry['because']))}"
        for name in query.properties:
            value = entry["properties"].get(name)
            row += f",{_csv(tuple(value) if isinstance(value, list) else value)}"
        rows.append(f"{row}\n")
    return "".join(rows)
