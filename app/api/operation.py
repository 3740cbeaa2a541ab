"""Routes for load balancers and monitoring."""

from contextlib import suppress
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric
from typing_extensions import TypedDict

from app.api.routing import CurrentService, OpenRoute, ReadRoute
from app.data.errors import Unavailable
from app.service import metrics

checks = APIRouter(route_class=OpenRoute, tags=["Operation"])
reads = APIRouter(route_class=ReadRoute, tags=["Operation"])


class Check(TypedDict):
    status: Literal["ok"]


@checks.get("/health")
async def health() -> Check:
    """The process is alive."""
    return {"status": "ok"}


@checks.get("/ready")
async def ready(service: CurrentService) -> Check:
    """It can answer at full speed: the model is loaded, and the database takes writes."""
    if service.access.outage:
        raise Unavailable("The database is down. Reads are degraded, and writes are refused.")
    if service.is_read_only:
        raise Unavailable("The database is read-only. Reads go on, and writes are refused.")
    if not service.started.is_set():
        raise Unavailable("The model is still loading. Try again shortly.")
    return {"status": "ok"}


@reads.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(service: CurrentService) -> PlainTextResponse:
    """For Prometheus, summed over this server's workers."""
    stored: list[Metric] = []
    with suppress(Unavailable):
        stored = await service.access.call(metrics.read_model_metrics)
    return PlainTextResponse(metrics.render(stored), media_type=CONTENT_TYPE_LATEST)
