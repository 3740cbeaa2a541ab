"""Routes for the model and its versions, and for load balancers and monitoring."""

from typing import Annotated, Literal, TypedDict

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Field, with_config

from app.api.fields import STRICT
from app.api.routing import CurrentService, OpenRoute, Parameters, ReadRoute, Route
from app.service.overview import Overview, VersionInfo
from app.service.trainer import Outcome

reads = APIRouter(route_class=ReadRoute, tags=["Model"])
writes = APIRouter(route_class=Route, tags=["Model"])
checks = APIRouter(route_class=OpenRoute, tags=["Operation"])
monitoring = APIRouter(route_class=ReadRoute, tags=["Operation"])


class TrainParameters(Parameters):
    wait: bool = Field(False, description="Answer once the new version is trained and loaded.")


class Requested(TypedDict):
    detail: str


class Versions(TypedDict):
    versions: list[VersionInfo]


@with_config(STRICT)
class Pin(TypedDict):
    version: Annotated[int, Field(ge=1, lt=2**31)]


@reads.get("/model")
async def get_model(service: CurrentService) -> Overview:
    """The active version with its report card, what is stored, and how training goes."""
    return await service.overview()


@writes.post("/model/train", response_model=Outcome, responses={202: {"model": Requested}})
async def train(
    query: Annotated[TrainParameters, Query()], service: CurrentService
) -> Outcome | Response:
    """Asks for a run that sees all earlier writes."""
    ticket = await service.trainer.request()
    if not query.wait:
        return JSONResponse(Requested(detail="Training will start. GET /model follows it."), 202)
    outcome = await service.trainer.outcome(ticket)
    await service.refresh()
    return outcome


@reads.get("/model/versions")
async def list_versions(service: CurrentService) -> Versions:
    """The kept versions, newest first."""
    return {"versions": await service.versions()}


@writes.put("/model/pin")
async def pin(
    body: Annotated[Pin, Body(examples=[{"version": 1}])], service: CurrentService
) -> Pin:
    """Rolls every replica back to this version, and stays there until released."""
    await service.pin(body["version"])
    return body


@writes.delete("/model/pin", status_code=204)
async def unpin(service: CurrentService) -> None:
    """Goes back to serving the newest sound version."""
    await service.unpin()


class Health(TypedDict):
    status: Literal["ok"]


@checks.get("/health")
async def health() -> Health:
    """The process is alive."""
    return {"status": "ok"}


@checks.get("/ready")
async def ready(service: CurrentService) -> Health:
    """It can answer at full speed: the model is loaded, and the database takes writes."""
    service.check_ready()
    return {"status": "ok"}


@monitoring.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(service: CurrentService) -> PlainTextResponse:
    """For Prometheus, summed over this server's workers."""
    return PlainTextResponse(await service.metrics(), media_type=CONTENT_TYPE_LATEST)
