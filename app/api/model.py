"""Routes for the model and its versions."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field, with_config
from typing_extensions import TypedDict

from app.api.fields import STRICT
from app.api.routing import CurrentService, Parameters, ReadRoute, Route
from app.data.errors import BadSnapshot
from app.service.overview import Overview, VersionInfo, read_overview, read_versions
from app.service.trainer import Outcome
from app.store import versions

reads = APIRouter(route_class=ReadRoute, tags=["Model"])
writes = APIRouter(route_class=Route, tags=["Model"])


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
    await service.refresh()
    return await service.access.call(read_overview, service.ingest.rating_scale)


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
    return {"versions": await service.access.call(read_versions)}


@writes.put("/model/pin")
async def pin(
    body: Annotated[Pin, Body(examples=[{"version": 1}])], service: CurrentService
) -> Pin:
    """Rolls every replica back to this version, and stays there until released."""
    await service.access.call(versions.pin, body["version"])
    if await service.refresh() != body["version"]:
        raise BadSnapshot("That version could not be loaded. GET /model/versions says why.")
    return body


@writes.delete("/model/pin", status_code=204)
async def unpin(service: CurrentService) -> None:
    """Goes back to serving the newest sound version."""
    await service.access.call(versions.unpin)
    await service.refresh()
