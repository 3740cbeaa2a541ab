"""Routes for lists."""

from typing import Annotated, Literal, NotRequired

from fastapi import APIRouter, Body, Query
from pydantic import Field
from typing_extensions import TypedDict

from app.api.feedback import ItemEvent, ItemRating, event_row, rating_row
from app.api.fields import STRICT, Id, Rows, UrlId, Warnings
from app.api.list_parameters import MAX_IDS, ListParameters
from app.api.routing import CurrentService, ReadRoute
from app.lists.catalogue import Filters
from app.lists.query import Entry
from app.lists.recommender import CartBasis
from app.service.serving import Answer

router = APIRouter(route_class=ReadRoute, tags=["Lists"])

MAX_CART_ITEMS = 200


class SimilarParameters(ListParameters):
    user_id: UrlId | None = Field(None, description="Applies `seen` for this user.")


class CartParameters(SimilarParameters):
    item_id: list[UrlId] = Field(
        min_length=1, max_length=MAX_CART_ITEMS, description="The product, or each in the cart."
    )
    rank_by: Literal["relevance"] = "relevance"


class VisitorRequest(ListParameters):
    model_config = STRICT

    user_id: Id | None = Field(None, description="Adds this user's stored feedback.")
    ratings: Rows[ItemRating] = Field(default_factory=list)
    events: Rows[ItemEvent] = Field(default_factory=list)
    candidates: list[Id] | None = Field(None, max_length=MAX_IDS, description="Rank only these.")

    @property
    def filters(self) -> Filters:
        return super().filters._replace(candidates=self.candidates)


class _List(TypedDict):
    model_version: int | None
    degraded: Annotated[bool, Field(description="The database is down, so this may be stale.")]
    items: list[Entry]
    warnings: NotRequired[Warnings]


class Recommendations(_List):
    user_id: str | None
    user_known: bool


class SimilarItems(_List):
    item_id: str
    item_known: bool


class BoughtTogether(_List):
    item_ids: list[str]
    basis: Annotated[CartBasis, Field(description="Without baskets, the list falls back.")]


@router.get("/users/{user_id}/recommendations")
async def recommend(
    user_id: UrlId, query: Annotated[ListParameters, Query()], service: CurrentService
) -> Recommendations:
    """Recommended for you. An unknown user gets popular, well-liked items."""
    answer, known = await service.serving.recommend(user_id, query.list_query)
    return {"user_id": user_id, "user_known": known, **_list(answer)}


@router.get("/items/{item_id}/similar")
async def similar(
    item_id: UrlId, query: Annotated[SimilarParameters, Query()], service: CurrentService
) -> SimilarItems:
    """More like this. An unknown item gets popular items."""
    answer, known = await service.serving.similar(item_id, query.user_id, query.list_query)
    return {"item_id": item_id, "item_known": known, **_list(answer)}


@router.get("/bought-together")
async def bought_together(
    query: Annotated[CartParameters, Query()], service: CurrentService
) -> BoughtTogether:
    """What goes into a basket with these items. Without baskets, it gives similar items."""
    cart = query.item_id
    answer, basis = await service.serving.bought_together(cart, query.user_id, query.list_query)
    return {"item_ids": cart, "basis": basis, **_list(answer)}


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
    answer, known = await service.serving.recommend(body.user_id, body.list_query, inline)
    return {"user_id": body.user_id, "user_known": known, **_list(answer)}


def _list(answer: Answer) -> _List:
    entries, warnings, version, degraded = answer
    reply: _List = {"model_version": version, "degraded": degraded, "items": entries}
    if warnings:
        reply["warnings"] = warnings
    return reply
