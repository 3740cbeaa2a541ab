"""What a cell holds, judged by its text. A column's first cells show which role it can play."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import orjson

from app.files.names import EMPTY, read_boolean

# A list as JSON, Python, NumPy or Postgres prints it. It means the same to Python and to DuckDB.
LISTED = r"""(?s)\[.*\]|\{.*\}|\(['"].*\)|array\(\[.*\)|set\(\)"""

is_number = re.compile(r"-?\d+([.,]\d+)?").fullmatch
is_unix_time = re.compile(r"[1-9]\d{8,18}(\.\d+)?|(19|20)\d\d[01]\d[0-3]\d").fullmatch
is_date = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d\d?(?!\d)|\d\d?([./-])\d\d?\1\d\d(\d\d)?\b|\d{8}T\d"
    r"|([A-Z][a-z]{2},? )?(\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d\d?,? \d\d[\d:])"
).match

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_has_objects = re.compile(rf"\{{\s*u?{_STRING}\s*:|\bRow\(\w+=").search
_find_names = re.compile(rf"""(?:['"]name['"]\s*:|\bname=)\s*u?({_STRING})""").findall
# Quoted members, and then bare ones. What NumPy wraps around members matches as neither.
_find_members = re.compile(
    rf"(?:np\.\w+|array|list|set)\(|dtype=[^)]*|\b(?:nan|None)(?=\s)|u?({_STRING})"
    r"|([^][{}(),\s][^][{},]*)",
    re.DOTALL,
).findall


def can_read(read: Callable[[str], object], cell: str) -> bool:
    with suppress(ValueError):
        read(cell)
        return True
    return False


def is_time(cell: str) -> bool:
    return bool(is_date(cell) or is_unix_time(cell))


def read_hidden(cell: str) -> bool:
    """A time, as under `deleted_at`, says when the item was withdrawn."""
    return not cell.startswith("000") if is_time(cell) else read_boolean(cell)


def read_list(cell: str) -> list[str]:
    """The texts of a `LISTED` cell, however deeply nested. An object stands for its `name`."""
    with suppress(orjson.JSONDecodeError):
        return [text for text in _texts_in(orjson.loads(cell)) if text]
    if _has_objects(cell):
        if not (names := _find_names(cell)):
            raise ValueError
        return [_unquoted(name) for name in names]
    texts = []
    for quoted, bare in _find_members(cell):
        if quoted:
            texts.append(_unquoted(quoted))
        elif all(map(is_number, bare.split())):  # NumPy puts no commas between numbers
            texts += bare.split()
        elif bare.strip() not in (*EMPTY, "None"):
            texts.append(bare.strip())
    return [text for text in texts if text]


def _texts_in(json: Any) -> Iterator[str]:
    waiting = [json]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, dict) and value:
            if "name" not in value:
                raise ValueError
            waiting.append(value["name"])
        elif value not in (None, {}):
            yield value if isinstance(value, str) else orjson.dumps(value).decode()


def _unquoted(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    try:
        return str(ast.literal_eval(literal))
    except SyntaxError:
        raise ValueError from None
