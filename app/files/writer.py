"""Rows as CSV or JSON Lines that the reader gives back unchanged."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from app.data.batch import UNDATED
from app.data.feedback import Kind
from app.data.fields import format_time
from app.files.escape import TAG_SEPARATORS, escape
from app.files.options import ExportFormat, FileKind

FIELDS = {
    "ratings": ("user_id", "item_id", "rating", "timestamp"),
    "events": ("user_id", "item_id", "type", "timestamp"),
    "items": ("item_id", "title", "tags", "available", "deleted"),
}
_TIME_FORM = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
# A spreadsheet may split on any of these, and so start a cell, and a formula, in mid-text.
_needs_quotes = re.compile(r'[",;\t\r\n]|^ | $').search
_needs_list = re.compile(rf"[{TAG_SEPARATORS}]|^[\s\[{{]|\s$").search


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _csv(value: object) -> str:
    if isinstance(value, tuple):
        value = _json(value) if any(map(_needs_list, value)) else TAG_SEPARATORS[0].join(value)
    if not isinstance(value, str):
        return "" if value is None else _json(value)
    text = escape(value)
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _times(times: Sequence[int], format: ExportFormat) -> list[str]:
    """`format_time` for a column at once, as cells."""
    text = orjson.dumps(np.array(times).astype("datetime64[ms]"), option=_TIME_FORM).decode()
    text = text[1:-1].replace("000Z", "Z").replace(f'"{format_time(UNDATED)}"', "null")
    return (text.replace('"', "").replace("null", "") if format == "csv" else text).split(",")


def encode(kind: FileKind, format: ExportFormat, chunks: Iterable[Sequence[Any]]) -> Iterator[str]:
    """The file, a piece for each chunk of `Item`s or of rows like `FeedbackRow`."""
    cell = lru_cache(1 << 18, typed=True)(_csv if format == "csv" else _json)
    if format == "csv":
        line = ",".join(["%s"] * len(FIELDS[kind])) + "\n"
        yield line % FIELDS[kind]
    else:
        line = "{" + ",".join(f'"{name}":%s' for name in FIELDS[kind]) + "}\n"
    types = [cell(member.name.lower()) for member in Kind]
    for chunk in chunks:
        columns: list[Iterable[str]]
        if kind == "items":
            columns = [map(cell, column) for column in list(zip(*chunk, strict=True))[1:]]
        else:
            users, items, kinds, values, times = zip(*chunk, strict=True)
            what = map(cell, values) if kind == "ratings" else map(types.__getitem__, kinds)
            columns = [map(cell, users), map(cell, items), what, _times(times, format)]
        yield "".join(map(line.__mod__, zip(*columns, strict=True)))
