"""Items' properties in a file: a column of JSON objects, and the columns that `--properties` names.

JSON and Parquet bring their own types. In text, a column has one type, found from its first cells.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import orjson

from app.data.properties import (
    MAX_PROPERTIES_BYTES,
    MAX_PROPERTY_NAMES,
    PropertyChanges,
    parse_name,
    parse_number,
    parse_value,
)
from app.files.columns import PropertyColumn, property_columns
from app.files.reader import Reading, RowCheck

_SAMPLED_CELLS = 10_000
_EMPTY = {"NULL", "\\N", "NaN", "nan", "null"}
_NO_NUMBER = {"NA", "N/A", "n/a", "None", "-"}  # as text, these may be meant
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CURRENCY = "$€£¥₹ \xa0"
_POINT_NUMBER = re.compile(r"-?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?", re.ASCII)
_COMMA_NUMBER = re.compile(r"-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?", re.ASCII)
_has_leading_zero = re.compile(r"0\d").match
_is_listed = re.compile(r'\[\s*["\]]|.*\S\|\S').match


class PropertyCells:
    """`values` and `checks` are for `Reading.load`. Each value is JSON text."""

    def __init__(self, file: Reading) -> None:
        self._file = file
        columns = property_columns(file.options)
        self.values = {"object_json": "NULL::VARCHAR"}
        self.checks: list[RowCheck] = []
        if "properties" in file.source.chosen:
            self._add("object", "properties", _object)
            fails = "properties NOTNULL AND object_json IS NULL"
            form = "numbers, text, booleans and lists of text"
            way_out = "leave the column out with --columns properties="
            message = f"must be a JSON object of {form}, under plain names; or {way_out}"
            self.checks.append(RowCheck("properties", fails, message))
        for column in columns:
            self._add_column(column)
        sizes = [f"coalesce(strlen({value}), 0)" for value in self.values]
        sizes += [str(len(column.name.encode()) + len('"":,')) for column in columns]
        too_large = f"has properties of more than {MAX_PROPERTIES_BYTES:,} bytes as JSON"
        self.checks.append(
            RowCheck(None, f"{' + '.join(sizes)} > {MAX_PROPERTIES_BYTES}", too_large)
        )

    def _add_column(self, column: PropertyColumn) -> None:
        file, role = self._file, column.role
        if file.source.separator is None and column.type is None:
            self._add(role, f"raw_{role}", _as_given)
            kind, message = "as given", "must be a number, text, a boolean or a list of text"
        else:
            query = f"SELECT {role} FROM cells WHERE {role} NOTNULL LIMIT {_SAMPLED_CELLS}"
            cells = [cell for (cell,) in file.db.execute(query).fetchall()]
            readers = _readers(_has_decimal_commas(cells, file.source.separator))
            kind = column.type or _likeliest_type(cells, readers)
            self._add(role, role, partial(_unless_empty, kind, readers[kind]))
            message = f"is no {kind}; if the column is text, say --properties {column.name}:text"
        file.summary.properties[column.name] = kind
        self.checks.append(RowCheck(role, f"{role} NOTNULL AND {role}_json IS NULL", message))

    def _add(self, name: str, cell: str, read: Callable[[str], object]) -> None:
        @lru_cache(1024)
        def as_json(text: str | None) -> str | None:
            with suppress(ValueError):
                return None if text is None else orjson.dumps(read(text)).decode()
            return None

        options: dict[str, Any] = {"null_handling": "special"}
        self._file.db.create_function(f"read_{name}", as_json, ["TEXT"], "TEXT", **options)
        self.values[f"{name}_json"] = f"read_{name}({cell})"


def property_changes(columns: list[PropertyColumn], cells: Sequence[str | None]) -> PropertyChanges:
    """From a row's `PropertyCells.values`. An empty cell changes nothing."""
    whole, *others = (orjson.loads(cell or "null") for cell in cells)
    named = zip((column.name for column in columns), others, strict=True)
    return (whole or {}) | {name: value for name, value in named if value is not None}


def _object(text: str) -> PropertyChanges:
    json = orjson.loads(text)
    if not isinstance(json, dict) or len(json) > MAX_PROPERTY_NAMES:
        raise ValueError
    return {parse_name(name): parse_value(value) for name, value in json.items()}


def _as_given(json: str) -> object:
    return None if json in _EMPTY else parse_value(orjson.loads(json))


def _unless_empty(kind: str, read: Callable[[str], object], cell: str) -> object:
    is_empty = cell in _EMPTY or (cell in _NO_NUMBER and kind in ("number", "boolean"))
    return None if is_empty else parse_value(read(cell))


def _readers(decimal_commas: bool) -> dict[str, Callable[[str], Any]]:
    number = partial(_number, decimal_commas)
    return {"number": number, "boolean": _boolean, "list": _list, "text": str}


def _has_decimal_commas(cells: list[str], separator: str | None) -> bool:
    """`1,299` could be either. A file that is separated by semicolons means a fraction by it."""
    amounts = [cell.strip(_CURRENCY) for cell in cells if "," in cell]
    return any(
        _COMMA_NUMBER.fullmatch(amount)
        and (separator == ";" or not _POINT_NUMBER.fullmatch(amount))
        for amount in amounts
    )


def _likeliest_type(cells: list[str], readers: dict[str, Callable[[str], Any]]) -> str:
    """Where most cells are numbers, the others are refused: as text, no range would match any."""
    cells = [cell for cell in cells if cell not in _EMPTY | _NO_NUMBER]
    if any(map(_is_listed, cells)):
        return "list"
    if any(map(_has_leading_zero, cells)):  # as postcodes and barcodes have
        return "text"
    for kind in ("number", "boolean"):
        if 2 * sum(_can_read(readers[kind], cell) for cell in cells) > len(cells):
            return kind
    return "text"


def _can_read(read: Callable[[str], object], cell: str) -> bool:
    with suppress(ValueError):
        read(cell)
        return True
    return False


def _number(decimal_commas: bool, cell: str) -> float:
    amount = cell.strip(_CURRENCY)
    if decimal_commas and _COMMA_NUMBER.fullmatch(amount):
        amount = amount.replace(".", "").replace(",", ".")
    elif _POINT_NUMBER.fullmatch(amount):
        amount = amount.replace(",", "")
    return parse_number(int(amount) if amount.removeprefix("-").isdecimal() else float(amount))


def _boolean(cell: str) -> bool:
    if cell.lower() not in _BOOLEANS:
        raise ValueError
    return _BOOLEANS[cell.lower()]


def _list(cell: str) -> object:
    if cell.startswith("["):
        return orjson.loads(cell)
    return [text.strip() for text in cell.split("|") if text.strip()]
