"""Routes for lists."""

from functools import cached_property
from typing import Annotated, NotRequired

from fastapi import APIRouter, Body, Query
from pydantic import Field
from typing_extensions import TypedDict

from app.api.feedback import ItemEvent, ItemRating, event_row, rating_row
from app.api.fields import (
    MAX_FILTER_TAGS,
    MAX_LISTED,
    MAX_OFFSET,
    STRICT,
    Id,
    Rows,
    TagName,
    UrlId,
    rounded,
)
from app.api.routing import CurrentService, Parameters, ReadRoute
from app.lists.catalogue import Catalogue, Filters, Seen
from app.lists.rankings import Source
from app.lists.recommender import Listing, ListQuery, RankBy
from app.service.serving import Answer

router = APIRouter(route_class=ReadRoute, tags=["Lists"])

MAX_IDS = 100_000
_Tags = Annotated[list[TagName], Field(default_factory=list, max_length=MAX_FILTER_TAGS)]


class ListParameters(Parameters):
    n: int = Field(10, ge=1, le=MAX_LISTED, description="How many items to give.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip.")
    tag: _Tags = Field(description="Only items with all of these tags.")
    exclude_tag: _Tags = Field(description="No items with any of these tags.")
    exclude: list[Id] = Field(default_factory=list, max_length=MAX_IDS, description="Item ids.")
    seen: Seen = Field(
        "hide",
        description="What the user has had feedback on: hide it, include it, or list only it. "
        "What they dismissed is never listed.",
    )
    explain: bool = Field(False, description="Adds `because`: the items that count most.")
    rank_by: RankBy = Field(
        "relevance", description="Most likely to be chosen and liked, or highest predicted rating."
    )

    @cached_property
    def list_query(self) -> ListQuery:
        candidates = self.candidates if isinstance(self, VisitorRequest) else None
        filters = Filters(self.tag, self.exclude_tag, self.exclude, candidates, self.seen)
        return ListQuery(self.n, self.offset, filters, self.rank_by, self.explain)


class VisitorRequest(ListParameters):
    model_config = STRICT

    user_id: Id | None = Field(None, description="Adds this user's stored feedback.")
    ratings: Rows[ItemRating] = Field(default_factory=list)
    events: Rows[ItemEvent] = Field(default_factory=list)
    candidates: list[Id] | None = Field(None, max_length=MAX_IDS, description="Rank only these.")


class Entry(TypedDict):
    item_id: str
    title: str | None
    score: float
    predicted_rating: float | None
    source: Source
    because: NotRequired[list[str]]


class _List(TypedDict):
    model_version: int | None
    degraded: Annotated[bool, Field(description="The database is down, so this may be stale.")]
    items: list[Entry]


class Recommendations(_List):
    user_id: str | None
    user_known: bool


class SimilarItems(_List):
    item_id: str
    item_known: bool


@router.get("/users/{user_id}/recommendations")
async def recommend(
    user_id: UrlId, query: Annotated[ListParameters, Query()], service: CurrentService
) -> Recommendations:
    """Recommended for you. An unknown user gets popular, well-liked items."""
    answer = await service.serving.recommend(user_id, query.list_query)
    return {"user_id": user_id, "user_known": answer.known, **_list(answer)}


@router.get("/items/{item_id}/similar")
async def similar(
    item_id: UrlId, query: Annotated[ListParameters, Query()], service: CurrentService
) -> SimilarItems:
    """More like this. An unknown item gets popular items."""
    answer = await service.serving.similar(item_id, query.list_query)
    return {"item_id": item_id, "item_known": answer.known, **_list(answer)}


@router.post("/recommendations")
async def recommend_for_visitor(
    body: Annotated[
        VisitorRequest, Body(examples=[{"ratings": [{"item_id": "50", "rating": 5}], "n": 5}])
    ],
    service: CurrentService,
) -> Recommendations:
    """A list from feedback given here, or a ranking of `candidates`. Nothing is stored."""
    inline = [rating_row("", rating) for rating in body.ratings]
    await service.records.check_scale(inline, "body.ratings.{}")
    inline += [event_row("", event) for event in body.events]
    answer = await service.serving.recommend(body.user_id, body.list_query, inline)
    return {"user_id": body.user_id, "user_known": answer.known, **_list(answer)}


def _list(answer: Answer) -> _List:
    entries = _entries(answer.listing, answer.catalogue)
    return {"model_version": answer.version, "degraded": answer.degraded, "items": entries}


def _entries(listing: Listing, catalogue: Catalogue) -> list[Entry]:
    ids, titles, ratings = catalogue.ids, catalogue.titles, listing.predicted_ratings
    entries: list[Entry] = [
        {
            "item_id": ids[key],
            "title": titles[key],
            "score": score,
            "predicted_rating": rating,
            "source": source,
        }
        for key, score, rating, source in zip(
            listing.items.tolist(),
            rounded(listing.scores, 6),
            [None] * len(listing.items) if ratings is None else rounded(ratings),
            listing.sources,
            strict=True,
        )
    ]
    for entry, keys in zip(entries, listing.because or (), strict=False):
        entry["because"] = [ids[key] for key in keys]
    return entries
