"""Routes for the catalogue."""

from typing import Annotated, NotRequired, TypedDict, cast

from fastapi import APIRouter, Body, Query
from pydantic import Field, with_config

from app.api.feedback import Written
from app.api.fields import (
    MAX_FILTER_TAGS,
    STRICT,
    WHERE_HELP,
    Date,
    Description,
    Id,
    OneOrMany,
    Paging,
    PropertyName,
    PropertyValue,
    TagName,
    Title,
    UrlId,
    Warnings,
    WhereParameter,
    as_list,
)
from app.api.routing import CurrentService, ReadRoute, Route
from app.data.fields import MAX_ID_BYTES, MAX_TAGS, MAX_TITLE_LENGTH, format_time
from app.data.items import Item, ItemUpdate
from app.data.properties import Properties, from_json
from app.lists.catalogue import Filters

reads = APIRouter(route_class=ReadRoute, tags=["Catalogue"])
writes = APIRouter(route_class=Route, tags=["Catalogue"])


@with_config(STRICT)
class ItemFields(TypedDict):
    item_id: Id
    title: NotRequired[Title]
    description: NotRequired[Description]
    tags: NotRequired[Annotated[list[TagName], Field(max_length=MAX_TAGS)]]
    available: NotRequired[bool]
    properties: NotRequired[dict[PropertyName, PropertyValue] | None]
    published_at: NotRequired[Date]
    expires_at: NotRequired[Date]


class ListedItem(TypedDict):
    item_id: str
    title: str | None
    description: str | None
    tags: list[str]
    available: bool
    properties: Properties
    published_at: str | None
    expires_at: str | None


class RatedItem(ListedItem):
    rating_count: int
    mean_rating: float | None


class ItemPage(TypedDict):
    total: int
    items: list[ListedItem]
    warnings: NotRequired[Warnings]


class ItemSearch(Paging):
    q: str = Field("", max_length=MAX_TITLE_LENGTH, description="Words of the title, or an id.")
    tag: list[TagName] = Field([], max_length=MAX_FILTER_TAGS, description="All must match.")
    where: WhereParameter = Field(None, description=WHERE_HELP)


class TagSearch(Paging):
    q: str = Field("", max_length=MAX_ID_BYTES, description="Text in the tag, in any case.")


class TagCount(TypedDict):
    tag: str
    item_count: int


class TagPage(TypedDict):
    total: int
    tags: list[TagCount]


def _listed(item: Item) -> ListedItem:
    return {
        "item_id": item.id,
        "title": item.title,
        "description": item.description,
        "tags": [*item.tags],
        "available": item.available,
        "properties": from_json(item.properties),
        "published_at": None if item.published_at is None else format_time(item.published_at),
        "expires_at": None if item.expires_at is None else format_time(item.expires_at),
    }


def _update(item: ItemFields) -> ItemUpdate:
    """A feed of prices may still name an item that was deleted."""
    is_from_such_a_feed = item.keys() == {"item_id", "properties"}
    return cast(ItemUpdate, item if is_from_such_a_feed else {**item, "deleted": False})


@writes.post("/items")
async def post_items(
    body: Annotated[
        OneOrMany[ItemFields],
        Body(examples=[{"item_id": "50", "title": "Star Wars (1977)", "tags": ["Sci-Fi"]}]),
    ],
    service: CurrentService,
) -> Written:
    """Creates or changes items, or brings deleted ones back. Fields left out keep their value.

    So do keys of `properties`, and null removes one. Properties alone bring no item back.
    """
    updates = [_update(item) for item in as_list(body)]
    return {"received": len(updates), "stored": await service.records.write_items(updates)}


@reads.get("/items")
async def list_items(query: Annotated[ItemSearch, Query()], service: CurrentService) -> ItemPage:
    """The best match for `q` first, or else in the order first seen. Unavailable items included."""
    page = slice(query.offset, query.offset + query.n)
    filters = Filters(query.tag, where=query.where)
    items, total, warnings = await service.serving.search(query.q, filters, page)
    described = await service.records.with_descriptions(items)
    reply: ItemPage = {"total": total, "items": [_listed(item) for item in described]}
    if warnings:
        reply["warnings"] = warnings
    return reply


@reads.get("/tags")
async def list_tags(query: Annotated[TagSearch, Query()], service: CurrentService) -> TagPage:
    """The commonest first."""
    found = await service.serving.tags(query.q)
    page = found[query.offset : query.offset + query.n]
    return {"total": len(found), "tags": [{"tag": tag, "item_count": n} for tag, n in page]}


@reads.get("/items/{item_id}")
async def get_item(item_id: UrlId, service: CurrentService) -> RatedItem:
    """The item, with the number and mean of its ratings."""
    item, count, total = await service.records.item(item_id)
    mean = round(total / count, 4) if count else None
    return {**_listed(item), "rating_count": count, "mean_rating": mean}


@writes.delete("/items/{item_id}", status_code=204)
async def delete_item(item_id: UrlId, service: CurrentService) -> None:
    """Clears its fields, and withdraws the item until it is posted again. Feedback stays."""
    await service.records.write_items([{"item_id": item_id, "deleted": True}])
