"""The field types that requests share, with their OpenAPI schemas."""

from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Discriminator, Field, PlainValidator, Tag, WithJsonSchema

from app.api.problems import SHORTCUT
from app.api.routing import Parameters
from app.data import fields

MAX_ROWS = 10_000
MAX_LISTED = 1000
MAX_OFFSET = 2**31 - 1
MAX_FILTER_TAGS = 20

Row = TypeVar("Row")

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

_TEXT = {"type": "string", "minLength": 1, "maxLength": fields.MAX_ID_BYTES}
_TIME = WithJsonSchema(
    {
        "anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}, {"type": "null"}],
        "description": "Unix seconds or milliseconds, or ISO 8601. The default is now.",
    }
)


def _optional(parse: Any) -> PlainValidator:
    return PlainValidator(lambda value: None if value is None else parse(value))


def _text_of_at_most(length: int) -> tuple[PlainValidator, WithJsonSchema]:
    schema = WithJsonSchema({"type": ["string", "null"], "maxLength": length})
    return _optional(lambda text: fields.parse_text(text, length)), schema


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
Rows = Annotated[list[Row], Field(max_length=MAX_ROWS)]

OneOrMany = Annotated[
    Annotated[Row, Tag("(object)")] | Annotated[Rows[Row], Tag("(array)")],
    Discriminator(lambda value: "(array)" if isinstance(value, list) else "(object)"),
]


def as_list(body: Row | list[Row]) -> list[Row]:
    return body if isinstance(body, list) else [body]


class Paging(Parameters):
    n: int = Field(100, ge=1, le=MAX_LISTED, description="How many to give.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip.")


def rounded(values: ArrayLike, places: int = 4) -> Any:
    """As nested lists of floats. It is `np.round`, at half the cost for a few values."""
    return (np.rint(np.array(values, np.float64) * 10.0**places) / 10.0**places).tolist()
