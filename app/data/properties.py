"""What an item's properties may be. They are for filtering and display, never for learning."""

import math

import orjson

from app.data.errors import InvalidInput
from app.data.fields import parse_short_name, parse_text

MAX_PROPERTIES_BYTES = 8192  # of one item's, as compact JSON
MAX_PROPERTY_NAMES = 200  # over the whole catalogue, since each is a column in memory
MAX_EXACT_INTEGER = 2**53  # larger ones would compare as equal to their neighbours
RESERVED_NAMES = ("tags", "published_at", "not")  # `where` gives these a meaning of its own

Value = bool | int | float | str | list[str]
Properties = dict[str, Value]
PropertyChanges = dict[str, Value | None]  # None removes the property


def parse_name(name: object) -> str:
    if (text := parse_short_name(name)) in RESERVED_NAMES:
        raise ValueError(f"cannot name a property, since `where` uses {', '.join(RESERVED_NAMES)}")
    return text


def parse_number(value: object) -> int | float:
    if type(value) is int and abs(value) > MAX_EXACT_INTEGER:
        raise ValueError("is too large a whole number to compare exactly; send it as text")
    if (type(value) is int or type(value) is float) and math.isfinite(value):
        return value
    raise ValueError("must be a number")


def parse_value(value: object) -> Value | None:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return parse_number(value)
    if isinstance(value, str):
        return parse_text(value, MAX_PROPERTIES_BYTES)
    if isinstance(value, list) and all(isinstance(text, str) for text in value):
        return [parse_text(text, MAX_PROPERTIES_BYTES) for text in value]
    raise ValueError("must be a number, text, true, false, a list of text, or null")


def from_json(stored: str | None) -> Properties:
    properties: Properties = orjson.loads(stored) if stored else {}
    return properties


def merged(item_id: str, stored: str | None, changes: PropertyChanges | None) -> str | None:
    """The JSON to store, or None for no properties. In place of changes, None removes them all."""
    both = {} if changes is None else from_json(stored) | changes
    kept = {name: value for name, value in both.items() if value is not None}
    json = orjson.dumps(kept, option=orjson.OPT_SORT_KEYS)
    if len(json) > MAX_PROPERTIES_BYTES:
        raise InvalidInput(
            f"The properties of {item_id!r} would take {len(json):,} bytes as JSON, and may take "
            f"{MAX_PROPERTIES_BYTES:,}. Shorten them, or remove some with null."
        )
    return json.decode() if kept else None
