"""The route that says whether the recommendations pay."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from app.api.routing import CurrentService, Parameters, ReadRoute
from app.results.groups import KEPT_DAYS
from app.results.report import Results

router = APIRouter(route_class=ReadRoute, tags=["Results"])


class ResultsQuery(Parameters):
    days: int = Field(28, ge=1, le=KEPT_DAYS, description="How many UTC days, today included.")


@router.get("/results")
async def get_results(query: Annotated[ResultsQuery, Query()], service: CurrentService) -> Results:
    """Each placement's click rate, and clicks and purchases beside the control group's."""
    return await service.results.report(query.days)
