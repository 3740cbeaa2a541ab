"""Routes for predicted ratings."""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import APIRouter, Body, Query
from pydantic import Field, with_config

from app.api.fields import STRICT, Id, Rows, Time, UrlId
from app.api.routing import CurrentService, Parameters, ReadRoute
from app.data.fields import now_ms
from app.data.rounding import rounded
from app.lists.recommender import Basis
from app.service.service import Service

router = APIRouter(route_class=ReadRoute, tags=["Predictions"])


class PairParameters(Parameters):
    user_id: UrlId = Field(examples=["ada"])
    item_id: UrlId = Field(examples=["50"])
    timestamp: Time = None


@with_config(STRICT)
class Pair(TypedDict):
    user_id: Id
    item_id: Id
    timestamp: NotRequired[Time]


@with_config(STRICT)
class PairsBody(TypedDict):
    pairs: Rows[Pair]


class Prediction(TypedDict):
    user_id: str
    item_id: str
    predicted_rating: Annotated[float | None, Field(description="Null while no rating is stored.")]
    interval: Annotated[
        Sequence[float] | None, Field(description="Its two ends hold 80% of real ratings.")
    ]
    basis: Annotated[Basis, Field(description="What was known: both, the item, the user, neither.")]


class _Served(TypedDict):
    model_version: int | None
    degraded: Annotated[bool, Field(description="The database is down, so this may be stale.")]


class OnePrediction(Prediction, _Served):
    pass


class Predictions(_Served):
    predictions: list[Prediction]


@router.get("/predict")
async def predict(
    query: Annotated[PairParameters, Query()], service: CurrentService
) -> OnePrediction:
    """The rating that this user would give this item. Unknown ids get the best fallback."""
    pair = Pair(user_id=query.user_id, item_id=query.item_id, timestamp=query.timestamp)
    [prediction], served = await _predict(service, [pair])
    return {**prediction, **served}


@router.post("/predict")
async def predict_pairs(
    body: Annotated[PairsBody, Body(examples=[{"pairs": [{"user_id": "ada", "item_id": "50"}]}])],
    service: CurrentService,
) -> Predictions:
    """Many predictions, in the order asked."""
    predictions, served = await _predict(service, body["pairs"])
    return {"predictions": predictions, **served}


async def _predict(service: Service, pairs: Sequence[Pair]) -> tuple[list[Prediction], _Served]:
    users, items, now = [p["user_id"] for p in pairs], [p["item_id"] for p in pairs], now_ms()
    times = [now if (time := pair.get("timestamp")) is None else time for pair in pairs]
    estimates, bases, version, degraded = await service.serving.predict(users, items, times)
    ratings: list[Any] = [None] * len(pairs)
    intervals: Any = ratings
    if estimates:
        ratings, lows, highs = rounded(estimates)
        intervals = zip(lows, highs, strict=True)
    predictions: list[Prediction] = [
        {
            "user_id": user,
            "item_id": item,
            "predicted_rating": rating,
            "interval": interval,
            "basis": basis,
        }
        for user, item, rating, interval, basis in zip(
            users, items, ratings, intervals, bases, strict=True
        )
    ]
    return predictions, {"model_version": version, "degraded": degraded}
