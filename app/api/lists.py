"""Routes for lists."""

from typing import Annotated, Literal, NotRequired, TypedDict

from fastapi import APIRouter, Body, Query
from pydantic import Field

from app.api.feedback import ItemEvent, ItemRating, count_clicks, event_row, rating_row
from app.api.fields import STRICT, Id, PlacementName, Rows, UrlId, Warnings
from app.api.list_parameters import MAX_IDS, ListParameters
from app.api.routing import CurrentService, ReadRoute
from app.lists.catalogue import Filters
from app.lists.query import Entry, ListQuery
from app.lists.recommender import CartBasis
from app.results.groups import CONTROL, GROUP_NAMES, Cell, Group
from app.service.results import MAX_PLACEMENTS, OTHER_PLACEMENTS
from app.service.service import Service
from app.service.serving import Answer

router = APIRouter(route_class=ReadRoute, tags=["Lists"])

MAX_CART_ITEMS = 200
_TOO_MANY_PLACEMENTS = (
    f"Only {MAX_PLACEMENTS} placements can be in use, so this list counts under "
    f"{OTHER_PLACEMENTS}. Name a kind of page, and not each page."
)


class PlacedParameters(ListParameters):
    placement: PlacementName | None = Field(
        None, description="Where the list is shown, such as `home`. It then counts in `/results`."
    )


class SimilarParameters(PlacedParameters):
    user_id: UrlId | None = Field(None, description="Applies `seen` for this user.")


class CartParameters(SimilarParameters):
    item_id: list[UrlId] = Field(
        min_length=1, max_length=MAX_CART_ITEMS, description="The product, or each in the cart."
    )
    rank_by: Literal["relevance"] = "relevance"


class VisitorRequest(PlacedParameters):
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
    list_id: NotRequired[Annotated[str, Field(description="Post it with feedback on an entry.")]]
    group: NotRequired[Annotated[Group | None, Field(description="Null without a user id.")]]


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
    user_id: UrlId, query: Annotated[PlacedParameters, Query()], service: CurrentService
) -> Recommendations:
    """Recommended for you. An unknown user gets popular, well-liked items."""
    list_query, cell = _place(service, query, user_id)
    answer, known = await service.serving.recommend(user_id, list_query)
    return {"user_id": user_id, "user_known": known, **_list(service, answer, cell)}


@router.get("/items/{item_id}/similar")
async def similar(
    item_id: UrlId, query: Annotated[SimilarParameters, Query()], service: CurrentService
) -> SimilarItems:
    """More like this. An unknown item gets popular items."""
    list_query, cell = _place(service, query, query.user_id)
    answer, known = await service.serving.similar(item_id, query.user_id, list_query)
    return {"item_id": item_id, "item_known": known, **_list(service, answer, cell)}


@router.get("/bought-together")
async def bought_together(
    query: Annotated[CartParameters, Query()], service: CurrentService
) -> BoughtTogether:
    """What goes into a basket with these items. Without baskets, it gives similar items."""
    list_query, cell = _place(service, query, query.user_id)
    answer, basis = await service.serving.bought_together(query.item_id, query.user_id, list_query)
    return {"item_ids": query.item_id, "basis": basis, **_list(service, answer, cell)}


@router.post("/recommendations")
async def recommend_for_visitor(
    body: Annotated[
        VisitorRequest, Body(examples=[{"ratings": [{"item_id": "50", "rating": 5}], "n": 5}])
    ],
    service: CurrentService,
) -> Recommendations:
    """A list from feedback given here, or a ranking of `candidates`. Nothing is stored."""
    inline = [rating_row(body.user_id or "", rating) for rating in body.ratings]
    await service.records.check_scale(inline, "body.ratings.{}")
    inline += [event_row(body.user_id or "", event) for event in body.events]
    list_query, cell = _place(service, body, body.user_id)
    answer, known = await service.serving.recommend(body.user_id, list_query, inline)
    if cell:
        count_clicks(service, inline, [*body.ratings, *body.events])
    return {"user_id": body.user_id, "user_known": known, **_list(service, answer, cell)}


def _place(
    service: Service, parameters: PlacedParameters, user_id: str | None
) -> tuple[ListQuery, Cell | None]:
    """The query to answer, and the cell in which its list counts, if it has a placement."""
    query = parameters.list_query
    if parameters.placement is None:
        return query, None
    cell = service.results.cell_for(parameters.placement, user_id)
    return query._replace(rank_by="trending") if cell.group == CONTROL else query, cell


def _list(service: Service, answer: Answer, cell: Cell | None) -> _List:
    entries, warnings, version, degraded = answer
    reply: _List = {"model_version": version, "degraded": degraded, "items": entries}
    if cell:
        reply["list_id"] = service.results.count_list(cell)
        reply["group"] = GROUP_NAMES[cell.group]
        if cell.placement == OTHER_PLACEMENTS:
            warnings = [*warnings, _TOO_MANY_PLACEMENTS]
    if warnings:
        reply["warnings"] = warnings
    return reply
