"""Routes for the catalogue."""

from typing import Annotated, NotRequired

from fastapi import APIRouter, Body, Query
from pydantic import Field, with_config
from typing_extensions import TypedDict

from app.api.feedback import Written
from app.api.fields import (
    MAX_FILTER_TAGS,
    STRICT,
    Description,
    Id,
    OneOrMany,
    Paging,
    TagName,
    Title,
    UrlId,
    as_list,
)
from app.api.routing import CurrentService, ReadRoute, Route
from app.data.fields import MAX_TAGS, MAX_TITLE_LENGTH
from app.data.items import Item, ItemUpdate

reads = APIRouter(route_class=ReadRoute, tags=["Catalogue"])
writes = APIRouter(route_class=Route, tags=["Catalogue"])


@with_config(STRICT)
class ItemFields(TypedDict):
    item_id: Id
    title: NotRequired[Title]
    description: NotRequired[Description]
    tags: NotRequired[Annotated[list[TagName], Field(max_length=MAX_TAGS)]]
    available: NotRequired[bool]


class ListedItem(TypedDict):
    item_id: str
    title: str | None
    description: str | None
    tags: list[str]
    available: bool


class RatedItem(ListedItem):
    rating_count: int
    mean_rating: float | None


class ItemPage(TypedDict):
    total: int
    items: list[ListedItem]


class ItemSearch(Paging):
    q: str = Field("", max_length=MAX_TITLE_LENGTH, description="Text in the title, in any case.")
    tag: list[TagName] = Field([], max_length=MAX_FILTER_TAGS, description="All must match.")


def _listed(item: Item) -> ListedItem:
    return {
        "item_id": item.id,
        "title": item.title,
        "description": item.description,
        "tags": [*item.tags],
        "available": item.available,
    }


@writes.post("/items")
async def post_items(
    body: Annotated[
        OneOrMany[ItemFields],
        Body(examples=[{"item_id": "50", "title": "Star Wars (1977)", "tags": ["Sci-Fi"]}]),
    ],
    service: CurrentService,
) -> Written:
    """Creates or changes items, or brings deleted ones back. Fields left out keep their value."""
    updates: list[ItemUpdate] = [{**item, "deleted": False} for item in as_list(body)]
    return {"received": len(updates), "stored": await service.records.write_items(updates)}


@reads.get("/items")
async def list_items(query: Annotated[ItemSearch, Query()], service: CurrentService) -> ItemPage:
    """In the order first seen, unavailable items included."""
    page = slice(query.offset, query.offset + query.n)
    items, total = await service.serving.search(query.q, query.tag, page)
    described = await service.records.with_descriptions(items)
    return {"total": total, "items": [_listed(item) for item in described]}


@reads.get("/items/{item_id}")
async def get_item(item_id: UrlId, service: CurrentService) -> RatedItem:
    """The item, with the number and mean of its ratings."""
    item, count, total = await service.records.item(item_id)
    mean = round(total / count, 4) if count else None
    return {**_listed(item), "rating_count": count, "mean_rating": mean}


@writes.delete("/items/{item_id}", status_code=204)
async def delete_item(item_id: UrlId, service: CurrentService) -> None:
    """Clears its text and tags, and withdraws the item until it is posted again. Ratings stay."""
    await service.records.write_items([{"item_id": item_id, "deleted": True}])
