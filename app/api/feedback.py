"""Routes for ratings and events."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field, with_config

from app.api.fields import STRICT, Id, ListId, OneOrMany, Paging, PastTime, UrlId, as_list
from app.api.routing import CurrentService, Route
from app.data.batch import ON_ARRIVAL, UNDATED, FeedbackRow
from app.data.feedback import EVENT_KINDS, EventType, Kind
from app.data.fields import format_time
from app.service.service import Service

router = APIRouter(route_class=Route, tags=["Feedback"])

_EVENT_TYPES = {kind.value: name for name, kind in EVENT_KINDS.items()}


@with_config(STRICT)
class ItemRating(TypedDict):
    item_id: Id
    rating: float
    timestamp: NotRequired[PastTime]
    list_id: NotRequired[ListId]


@with_config(STRICT)
class ItemEvent(TypedDict):
    item_id: Id
    type: EventType
    timestamp: NotRequired[PastTime]
    list_id: NotRequired[ListId]


class Rating(ItemRating):
    user_id: Id


class Event(ItemEvent):
    user_id: Id


class Written(TypedDict):
    """`stored` leaves out repeats that lost to a later row."""

    received: int
    stored: int


class Merge(BaseModel):
    model_config = STRICT

    visitor_id: Id = Field(alias="from")


class Merged(TypedDict):
    user_id: str
    moved: int


class StoredRating(TypedDict):
    item_id: str
    rating: float
    timestamp: str | None


class StoredEvent(TypedDict):
    item_id: str
    type: str
    timestamp: str | None


class UserRatings(TypedDict):
    user_id: str
    total: int
    ratings: list[StoredRating]


class UserEvents(TypedDict):
    user_id: str
    total: int
    events: list[StoredEvent]


def rating_row(user_id: str, given: ItemRating) -> FeedbackRow:
    return FeedbackRow(user_id, given["item_id"], Kind.RATING, given["rating"], _time(given))


def event_row(user_id: str, given: ItemEvent) -> FeedbackRow:
    return FeedbackRow(user_id, given["item_id"], EVENT_KINDS[given["type"]], 0, _time(given))


def count_clicks(
    service: Service, rows: list[FeedbackRow], given: Sequence[ItemRating | ItemEvent]
) -> None:
    pairs = zip(rows, given, strict=True)
    if named := [(row, one["list_id"]) for row, one in pairs if "list_id" in one]:
        service.results.count_clicks(named, service.records.rating_scale)


async def _write(
    service: Service, rows: list[FeedbackRow], given: Sequence[ItemRating | ItemEvent]
) -> Written:
    stored = await service.records.write(rows)
    count_clicks(service, rows, given)
    return {"received": len(rows), "stored": stored}


def _time(given: ItemRating | ItemEvent) -> int:
    return ON_ARRIVAL if (time := given.get("timestamp")) is None else time


def _timestamp(time: int) -> str | None:
    return None if time == UNDATED else format_time(time)


@router.post("/ratings")
async def post_ratings(
    body: Annotated[
        OneOrMany[Rating], Body(examples=[{"user_id": "ada", "item_id": "50", "rating": 4.5}])
    ],
    service: CurrentService,
) -> Written:
    """Stores one rating or an array, whole or not at all. Of a repeated pair, the later wins."""
    rows = [rating_row(rating["user_id"], rating) for rating in as_list(body)]
    await service.records.check_scale(rows, "body.{}" if isinstance(body, list) else "body")
    return await _write(service, rows, as_list(body))


@router.post("/events")
async def post_events(
    body: Annotated[
        OneOrMany[Event], Body(examples=[{"user_id": "ada", "item_id": "50", "type": "view"}])
    ],
    service: CurrentService,
) -> Written:
    """Stores one event or an array. Their items leave that user's lists, unless `seen=include`."""
    rows = [event_row(event["user_id"], event) for event in as_list(body)]
    return await _write(service, rows, as_list(body))


@router.get("/users/{user_id}/ratings")
async def list_ratings(
    user_id: UrlId, query: Annotated[Paging, Query()], service: CurrentService
) -> UserRatings:
    """Newest first."""
    rows, total = await service.records.feedback_page(user_id, [Kind.RATING], query.n, query.offset)
    ratings: list[StoredRating] = [
        {"item_id": item_id, "rating": value, "timestamp": _timestamp(time)}
        for item_id, _, value, time in rows
    ]
    return {"user_id": user_id, "total": total, "ratings": ratings}


@router.get("/users/{user_id}/events")
async def list_events(
    user_id: UrlId, query: Annotated[Paging, Query()], service: CurrentService
) -> UserEvents:
    """Newest first."""
    kinds = EVENT_KINDS.values()
    rows, total = await service.records.feedback_page(user_id, kinds, query.n, query.offset)
    events: list[StoredEvent] = [
        {"item_id": item_id, "type": _EVENT_TYPES[kind], "timestamp": _timestamp(time)}
        for item_id, kind, _, time in rows
    ]
    return {"user_id": user_id, "total": total, "events": events}


@router.delete("/users/{user_id}/ratings/{item_id}", status_code=204)
async def delete_rating(user_id: UrlId, item_id: UrlId, service: CurrentService) -> None:
    """Succeeds also where there was none."""
    await service.records.delete_feedback(user_id, item_id, [Kind.RATING])


@router.delete("/users/{user_id}/events/{item_id}", status_code=204)
async def delete_events(user_id: UrlId, item_id: UrlId, service: CurrentService) -> None:
    """Deletes the user's events of every type for this item."""
    await service.records.delete_feedback(user_id, item_id, EVENT_KINDS.values())


@router.post("/users/{user_id}/merge")
async def merge_user(
    user_id: UrlId,
    body: Annotated[Merge, Body(examples=[{"from": "guest-7"}])],
    service: CurrentService,
) -> Merged:
    """Moves a visitor's feedback to this user, and erases the visitor. A retry moves nothing."""
    moved = await service.records.merge_user(user_id, body.visitor_id)
    return {"user_id": user_id, "moved": moved}


@router.delete("/users/{user_id}", status_code=204)
async def delete_user(user_id: UrlId, service: CurrentService) -> None:
    """Erases the user's id, ratings and events. The next retraining removes their influence."""
    await service.records.erase_user(user_id)
