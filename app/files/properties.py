"""Items' properties in a file: a column of JSON objects, and the columns that `--properties` names.

JSON and Parquet bring their own types. In text, a column has one type, found from its first cells.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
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
from app.files.advice import advise
from app.files.cells import LISTED, can_read, read_list
from app.files.names import read_boolean
from app.files.reader import Reading, RowCheck, Values
from app.files.roles import PropertyColumn, properties_fix, property_columns
from app.files.writer import TAG_SEPARATORS

_SAMPLED_CELLS = 10_000
_NO_NUMBER = {"NA", "N/A", "n/a", "#N/A", "None", "-"}  # as text, these may be meant
_CURRENCY = re.compile(
    r"[$€£¥₹\s]|\b(USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|CHF|SEK|NOK|DKK|PLN|BRL|MXN)\b"
)
_POINT_NUMBER = re.compile(r"-?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?", re.ASCII)
_COMMA_NUMBER = re.compile(r"-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?", re.ASCII)
_has_leading_zero = re.compile(r"0\d").match
_has_bare_pipe = re.compile(r"\S\|\S").search
_names_a_flag = re.compile(r"(is|has|in|on|can)[_ A-Z]|.*(able|ed|ive|sale)$").match


def property_values(file: Reading) -> tuple[Values, list[RowCheck]]:
    """For `Reading.load`. Each value is JSON text. Notes the columns' types in the summary."""
    columns = property_columns(file.options)
    values, checks = {"object_json": "NULL::VARCHAR"}, []
    if "properties" in file.source.chosen:
        values["object_json"] = _as_json(file, "properties", _object)
        message = "must be a JSON object of numbers, text, booleans and lists of text"
        checks.append(RowCheck("properties", "properties NOTNULL AND object_json IS NULL", message))
    for column in columns:
        values[f"{column.role}_json"], check = _column(file, column)
        checks.append(check)
    sizes = [f"coalesce(strlen({value}), 0)" for value in values]
    sizes += [str(len(column.name.encode()) + len('"":,')) for column in columns]
    too_large = f"has properties of more than {MAX_PROPERTIES_BYTES:,} bytes as JSON"
    checks.append(RowCheck(None, f"{' + '.join(sizes)} > {MAX_PROPERTIES_BYTES}", too_large))
    return values, checks


def property_changes(columns: list[PropertyColumn], cells: Sequence[str | None]) -> PropertyChanges:
    """From a row's `property_values`. An empty cell changes nothing."""
    if not any(cells):
        return {}
    whole, *others = (orjson.loads(cell or "null") for cell in cells)
    named = zip((column.name for column in columns), others, strict=True)
    return (whole or {}) | {name: value for name, value in named if value is not None}


def _column(file: Reading, column: PropertyColumn) -> tuple[str, RowCheck]:
    role = column.role
    if file.source.separator is None and column.type is None:
        value = _as_json(file, f"raw_{role}", lambda json: parse_value(orjson.loads(json)))
        type, message = "as given", "must be a number, text, a boolean or a list of text"
    else:
        query = f"SELECT {role} FROM cells WHERE {role} NOTNULL LIMIT {_SAMPLED_CELLS}"
        cells = [cell for (cell,) in file.db.execute(query).fetchall() if cell not in _NO_NUMBER]
        readers = _readers(cells, file.source.separator)
        type = column.type or _likeliest_type(column.name, cells)
        value, message = _as_json(file, role, partial(_read, type, readers[type])), f"is no {type}"
    file.summary.properties[column.name] = type
    fix = properties_fix(file.options, column._replace(type="text"))
    as_text = None if type == "text" else advise("Fix them, or take the column as text: {}.", fix)
    fails = f"{role} NOTNULL AND {role}_json IS NULL"
    return f"if({role} IS NULL, NULL, {value})", RowCheck(role, fails, message, lambda _: as_text)


def _as_json(file: Reading, cell: str, read: Callable[[str], object]) -> str:
    file.define(f"read_{cell}", lambda text: orjson.dumps(read(text)).decode(), "TEXT")
    return f"read_{cell}({cell})"


def _object(text: str) -> PropertyChanges:
    json = orjson.loads(text)
    if not isinstance(json, dict) or len(json) > MAX_PROPERTY_NAMES:
        raise ValueError
    return {parse_name(name): parse_value(value) for name, value in json.items()}


def _read(type: str, read: Callable[[str], object], cell: str) -> object:
    return None if cell in _NO_NUMBER and type in ("number", "boolean") else parse_value(read(cell))


def _readers(cells: list[str], separator: str | None) -> dict[str, Callable[[str], Any]]:
    """For each type. The first cells show how the column writes its numbers and lists."""
    unlisted = "".join(cell for cell in cells if not re.fullmatch(LISTED, cell))
    mark = next((mark for mark in TAG_SEPARATORS if mark in unlisted), TAG_SEPARATORS[0])
    number = partial(_number, _decimal_mark(cells, separator))
    return {"number": number, "boolean": read_boolean, "list": partial(_list, mark), "text": str}


def _decimal_mark(cells: list[str], separator: str | None) -> str | None:
    """`1,299` and `1.299` could be either, so other cells decide. With semicolons, they must."""
    for amount in (_CURRENCY.sub("", cell) for cell in cells):
        by_point, by_comma = _POINT_NUMBER.fullmatch(amount), _COMMA_NUMBER.fullmatch(amount)
        if bool(by_point) != bool(by_comma):
            return "." if by_point else ","
    return None if separator == ";" else "."


def _likeliest_type(name: str, cells: list[str]) -> str:
    """Where most cells are numbers, the others are refused: as text, no range would match any."""
    if any(_has_bare_pipe(cell) or re.fullmatch(LISTED, cell) for cell in cells):
        return "list"
    if any(map(_has_leading_zero, cells)):  # as postcodes and barcodes have
        return "text"
    if set(cells) <= {"0", "1"} and _names_a_flag(name):
        return "boolean"
    amounts = [_CURRENCY.sub("", cell) for cell in cells]
    if 2 * sum(can_read(float, re.sub("[.,]", "", amount)) for amount in amounts) > len(cells):
        return "number"
    # A single letter is as likely a size or a sex, unless the whole column reads as booleans.
    return "boolean" if cells and all(can_read(read_boolean, cell) for cell in cells) else "text"


def _number(decimal_mark: str | None, cell: str) -> float:
    amount = _CURRENCY.sub("", cell)
    if decimal_mark is None and re.search("[.,]", amount):
        raise ValueError
    if decimal_mark == "," and _COMMA_NUMBER.fullmatch(amount):
        amount = amount.replace(".", "").replace(",", ".")
    elif _POINT_NUMBER.fullmatch(amount):
        amount = amount.replace(",", "")
    return parse_number(int(amount) if amount.removeprefix("-").isdecimal() else float(amount))


def _list(mark: str, cell: str) -> list[str]:
    if re.fullmatch(LISTED, cell):
        return read_list(cell)
    return [text.strip() for text in cell.split(mark) if text.strip()]
