"""The parameters that all lists share."""

from functools import cached_property
from typing import Annotated

from pydantic import Field

from app.api.fields import (
    MAX_FILTER_TAGS,
    MAX_LISTED,
    MAX_OFFSET,
    WHERE_HELP,
    Id,
    PropertyName,
    TagName,
    WhereParameter,
    structured,
)
from app.api.routing import Parameters
from app.data.properties import MAX_PROPERTY_NAMES
from app.lists.adjust import Promotion
from app.lists.catalogue import Filters, Seen
from app.lists.query import ListQuery, RankBy
from app.lists.where import parse_where

MAX_IDS = 100_000
_Tags = Annotated[list[TagName], Field(default_factory=list, max_length=MAX_FILTER_TAGS)]


def _parse_promotion(json: object) -> Promotion:
    if not isinstance(json, dict):
        raise ValueError('must be an object, like {"where": {"sale": true}, "share": 0.2}')
    if wrong := json.keys() ^ {"where", "share"}:
        fault = "is not known" if (name := min(wrong)) in json else "is missing"
        raise ValueError(f"{name[:64]} {fault}; it takes where and share")
    if type(json["share"]) not in (int, float) or not 0 <= json["share"] <= 1:
        raise ValueError("share must be a number from 0 to 1")
    return Promotion(parse_where(json["where"], "where."), json["share"])


class ListParameters(Parameters):
    n: int = Field(10, ge=1, le=MAX_LISTED, description="How many items to give.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip.")
    tag: _Tags = Field(description="Only items with all of these tags.")
    exclude_tag: _Tags = Field(description="No items with any of these tags.")
    exclude: list[Id] = Field(default_factory=list, max_length=MAX_IDS, description="Item ids.")
    where: WhereParameter = Field(None, description=WHERE_HELP)
    seen: Seen = Field(
        "hide",
        description="What the user has had feedback on: hide it, include it, or list only it. "
        "What they dismissed is never listed.",
    )
    rank_by: RankBy = Field(
        "relevance",
        description="Most likely to be chosen and liked, highest predicted rating, "
        "most feedback of late, or latest published.",
    )
    promote: Annotated[Promotion | None, *structured(_parse_promotion)] = Field(
        None,
        description="Gives a share of the places to the best matching items, as in "
        '`{"where": {"sale": true}, "share": 0.2}`.',
    )
    diversity: float = Field(0, ge=0, le=1, description="How far to spread near-duplicates.")
    rotate: TagName | None = Field(
        None, description="Any text, such as the week. Varies the list among good items."
    )
    explain: bool = Field(False, description="Adds `because`: the items that count most.")
    properties: list[PropertyName] = Field(
        default_factory=list,
        max_length=MAX_PROPERTY_NAMES,
        description="The properties to give with each entry.",
    )

    @property
    def filters(self) -> Filters:
        return Filters(self.tag, self.exclude_tag, self.exclude, None, self.seen, self.where)

    @cached_property
    def list_query(self) -> ListQuery:
        return ListQuery(
            self.n,
            self.offset,
            self.filters,
            self.rank_by,
            self.explain,
            self.promote,
            self.diversity,
            self.rotate,
            self.properties,
        )
