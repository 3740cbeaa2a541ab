"""The FastAPI application."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import starlette.routing
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from app.api import feedback, files, items, lists, operations, predictions, results
from app.api.middleware import Middleware
from app.api.problems import MEDIA_TYPE, ProblemDetails, handle_error
from app.api.routing import Route, Shortcut, check_routes
from app.data.errors import PredilectError
from app.service.process import collect_less_often, start_logging
from app.service.service import Service
from app.settings import Settings, load_settings

# Routes are tried in order, so the busiest come first.
_ROUTERS = (
    lists.router,
    predictions.router,
    feedback.router,
    items.reads,
    items.writes,
    files.router,
    results.router,
    operations.reads,
    operations.writes,
    operations.checks,
    operations.monitoring,
)
_DASHBOARD_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old and new scripts
}


def create_app(settings: Settings) -> FastAPI:
    """The database must be migrated already."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        check_routes(app)
        app.state.service = Service(settings)
        async with app.state.service.running():
            yield

    app = FastAPIOffline(
        title="Predilect",
        summary="Post ratings and events; get recommendations and predicted ratings.",
        version=version("predilect"),
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # spans would hold ids
        redirect_slashes=False,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        exception_handlers={HTTPException: handle_error, PredilectError: handle_error},
    )
    app.router.routes[:0] = [route for router in _ROUTERS for route in router.routes]
    dashboard = _Dashboard(directory=Path(__file__).with_name("static"), html=True)
    app.router.routes.append(starlette.routing.Route("/", dashboard))
    app.mount("/static", dashboard)
    app.add_middleware(Shortcut, routes=app.routes)
    app.add_middleware(Middleware, settings=settings)
    generate = app.openapi
    app.openapi = lambda: _with_errors_and_keys(generate(), app)  # type: ignore[method-assign]
    return app


def app_for_worker() -> FastAPI:
    """What uvicorn calls in each worker process."""
    collect_less_often()
    sys.setswitchinterval(0.0002)  # or each request would wait 5 ms for a busy thread, repeatedly
    settings = load_settings()
    start_logging(settings.log_format)
    return create_app(settings)


def _with_errors_and_keys(schema: dict[str, Any], app: FastAPI) -> dict[str, Any]:
    components = schema["components"]
    problem = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= problem.pop("$defs") | {"ProblemDetails": problem}
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {
        "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        "bearer": {"type": "http", "scheme": "bearer"},
    }
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    for route in app.routes:
        if isinstance(route, Route) and route.include_in_schema:
            for method in route.methods or ():
                entry = schema["paths"][route.path][method.lower()]
                entry["responses"].pop("422", None)
                entry["responses"]["4XX"] = {"description": "Refused", "content": content}
                entry["responses"]["5XX"] = {"description": "Failed", "content": content}
                if route.right:
                    entry["security"] = [{"key": []}, {"bearer": []}, {}]
    return schema


class _Dashboard(StaticFiles):
    """Static files that call the public API."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_DASHBOARD_HEADERS)
        return response
