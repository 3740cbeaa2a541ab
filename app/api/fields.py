"""The field types that requests share, with their OpenAPI schemas."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import ConfigDict, Discriminator, Field, PlainValidator, Tag, WithJsonSchema

from app.api.problems import SHORTCUT
from app.api.routing import Parameters
from app.data import fields, properties
from app.lists.where import Where, parse_where

MAX_ROWS = 10_000
MAX_LISTED = 1000
MAX_OFFSET = 2**31 - 1
MAX_FILTER_TAGS = 20

Row = TypeVar("Row")

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

_TEXT = {"type": "string", "minLength": 1, "maxLength": fields.MAX_ID_BYTES}
_TIME_FORMS = [{"type": "number", "minimum": 0}, {"type": "string"}, {"type": "null"}]
_TIME_HELP = "Unix seconds or milliseconds, or ISO 8601."
_TIME = WithJsonSchema({"anyOf": _TIME_FORMS, "description": f"{_TIME_HELP} The default is now."})
_DATE = WithJsonSchema({"anyOf": _TIME_FORMS, "description": f"{_TIME_HELP} Null removes it."})


def _optional(parse: Any) -> PlainValidator:
    return PlainValidator(lambda value: None if value is None else parse(value))


def _text_of_at_most(length: int) -> tuple[PlainValidator, WithJsonSchema]:
    schema = WithJsonSchema({"type": ["string", "null"], "maxLength": length})
    return _optional(lambda text: fields.parse_text(text, length)), schema


def structured(parse: Callable[[object], object]) -> tuple[PlainValidator, WithJsonSchema]:
    """For a parameter that is an object in a body, and the same JSON as text in a query."""

    def read(given: object) -> object:
        try:
            return parse(orjson.loads(given) if isinstance(given, str) else given)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"must be JSON, and is not from character {error.pos + 1}") from None

    kinds = [{"type": kind} for kind in ("string", "object", "null")]
    return _optional(read), WithJsonSchema({"anyOf": kinds})


# Most ids pass the first test, which pydantic makes without calling Python.
_Plain = Annotated[str, Field(strict=True, pattern=r"^[\-0-9A-Z_a-z]{1,255}$"), Tag(SHORTCUT)]
Id = Annotated[
    _Plain | Annotated[str, PlainValidator(fields.parse_id), Tag("(id)")],
    Field(union_mode="left_to_right"),
    WithJsonSchema({"anyOf": [_TEXT, {"type": "integer"}]}),
]
UrlId = Annotated[str, PlainValidator(fields.parse_id), WithJsonSchema(_TEXT)]
TagName = Annotated[str, PlainValidator(fields.parse_tag), WithJsonSchema(_TEXT)]
Title = Annotated[str | None, *_text_of_at_most(fields.MAX_TITLE_LENGTH)]
Description = Annotated[str | None, *_text_of_at_most(fields.MAX_DESCRIPTION_LENGTH)]
Time = Annotated[int | None, _optional(fields.parse_time), _TIME]
PastTime = Annotated[int | None, _optional(fields.parse_past_time), _TIME]
Date = Annotated[int | None, _optional(fields.parse_time), _DATE]
PropertyName = Annotated[str, PlainValidator(properties.parse_name), WithJsonSchema(_TEXT)]
PropertyValue = Annotated[
    properties.Value | None,
    PlainValidator(properties.parse_value, json_schema_input_type=properties.Value | None),
]
PlacementName = Annotated[str, PlainValidator(fields.parse_short_name), WithJsonSchema(_TEXT)]
# Anything passes, since a garbled id must not cost the feedback that it came with.
ListId = Annotated[Any, Field(description="Of the list that led here. A wrong one is ignored.")]
WhereParameter = Annotated[Where | None, *structured(parse_where)]
WHERE_HELP = (
    "Conditions on properties, `tags` and `published_at`, as in "
    '`{"price": {"gte": 5, "lt": 20}, "brand": ["acme", "bolt"], "used": {"not": true}}`.'
)
Warnings = Annotated[list[str], Field(description="Probable typos, such as an unknown property.")]
Rows = Annotated[list[Row], Field(max_length=MAX_ROWS)]

OneOrMany = Annotated[
    Annotated[Row, Tag("(object)")] | Annotated[Rows[Row], Tag("(array)")],
    Discriminator(lambda value: "(array)" if isinstance(value, list) else "(object)"),
]


def as_list[Row](body: Row | list[Row]) -> list[Row]:
    return body if isinstance(body, list) else [body]


class Paging(Parameters):
    n: int = Field(100, ge=1, le=MAX_LISTED, description="How many to give.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip.")
