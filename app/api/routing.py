"""The route class that applies the API's rules to every endpoint.

Endpoints are written as usual, and FastAPI documents them. But their arguments are checked here,
by one pydantic call each: that refuses unknown parameters, decodes an id in a path exactly once,
and takes a fraction of the time of FastAPI's own field-by-field pass. An endpoint may take
`service`, `request`, a `query` model, a JSON `body`, and path parameters, and no dependencies.
"""

import asyncio
import codecs
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Annotated, Any, ClassVar, get_origin, get_type_hints
from urllib.parse import parse_qs, unquote

import orjson
from fastapi import Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.middleware import Right, check_key
from app.api.problems import invalid
from app.data.errors import InvalidInput, TimedOut, TooLarge, Unavailable, WrongContentType
from app.service.service import Service

MAX_BODY_BYTES = 8 * 2**20
MAX_BODY_VALUES = 500_000
MAX_BYTES_IN_FLIGHT = 64 * 2**20
DEADLINE_SECONDS = 30


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]


class Parameters(BaseModel):
    """The base of every `query` model."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Route(APIRoute):
    """Needs one of the `API_KEYS`, where keys are set."""

    right: ClassVar[Right] = "everything"

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint, include_extras=True)
        model = get_type_hints(self.endpoint).get("query", Parameters)
        read_query = _query_reader(model)
        body_type = TypeAdapter(hints["body"]) if "body" in hints else None
        path_types = {name: TypeAdapter(hints[name]) for name in self.param_convertors}
        endpoint, right, status = self.endpoint, self.right, self.status_code or 200

        async def handle(request: Request) -> Response:
            scope = request.scope
            service: Service = scope["app"].state.service
            if right:
                check_key(scope, service.settings, right)
            arguments = {
                name: _path_value(name, adapter, scope["path_params"][name])
                for name, adapter in path_types.items()
            }
            query = read_query(scope["query_string"])
            for name, value in (("query", query), ("service", service), ("request", request)):
                if name in hints:
                    arguments[name] = value
            if right and not service.started.is_set():
                await service.wait_until_started()
            if body_type:
                async with _json_body(request, body_type, right) as arguments["body"]:
                    reply = await endpoint(**arguments)
            else:
                reply = await endpoint(**arguments)
            if isinstance(reply, Response):
                return reply
            if reply is None:
                return Response(status_code=status)
            return Response(orjson.dumps(reply, _model_fields), status, None, "application/json")

        return handle


class ReadRoute(Route):
    """One of the `READ_KEYS` will do."""

    right = "read"


class OpenRoute(Route):
    right = None


class Shortcut:
    """Hands a request straight to its `Route`: FastAPI's layers cost more than many endpoints.

    All else goes the usual way: the docs, the dashboard, and paths or methods that no route takes.
    """

    def __init__(self, app: ASGIApp, routes: list[BaseRoute]) -> None:
        self._app = app
        self._by_method = defaultdict(list)
        for route in routes:
            if isinstance(route, Route):
                for method in route.methods or ():
                    self._by_method[method].append((route, route.get_route_handler()))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        for route, handle in self._by_method.get(scope.get("method", ""), ()):
            if match := route.path_regex.match(path):
                scope["route"], scope["path_params"] = route, match.groupdict()
                response = await handle(Request(scope, receive, send))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)


def check_routes(app: FastAPI) -> None:
    """Stops start-up if a route declares anything that `Route` would silently skip."""
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, Route):
            declared = route.dependant
            dependencies = {dependency.call for dependency in declared.dependencies} - {_service}
            arguments = get_type_hints(declared.call).keys() - route.param_convertors.keys()
            arguments -= {"service", "request", "query", "body", "return"}
            if skipped := [*app.router.dependencies, *dependencies, *arguments]:
                raise TypeError(f"{route.path} would skip {skipped}: see {__name__}.")


@asynccontextmanager
async def deadline() -> AsyncIterator[None]:
    """Bounds a wait for the client, which could otherwise hold memory or a file for ever."""
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            yield
    except TimeoutError:
        raise TimedOut(f"The body did not arrive within {DEADLINE_SECONDS} seconds.") from None


def _model_fields(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json")


def _path_value(name: str, adapter: TypeAdapter[Any], text: str) -> Any:
    try:
        return adapter.validate_python(unquote(text, errors="strict"))
    except UnicodeError:
        raise InvalidInput(f"Percent-encode the {name} in the path as UTF-8.") from None
    except ValidationError as error:
        raise invalid(f"path.{name}", error) from None


def _query_reader(model: type[BaseModel]) -> Callable[[bytes], BaseModel]:
    lists = {name for name, f in model.model_fields.items() if get_origin(f.annotation) is list}

    def read(query_string: bytes) -> BaseModel:
        try:
            given = parse_qs(query_string.decode(), keep_blank_values=True, errors="strict")
            return model.model_validate(
                {name: v if name in lists or len(v) > 1 else v[0] for name, v in given.items()}
            )
        except UnicodeError:
            raise InvalidInput("Percent-encode the query as UTF-8.") from None
        except ValidationError as error:
            raise invalid("query", error) from None

    remembered = lru_cache(256)(read)  # a site sends the same few short queries again and again
    return lambda query_string: (remembered if len(query_string) < 200 else read)(query_string)


# Bytes of request bodies held in memory. Reads have a share of their own, so they block no write.
_bytes_in_flight: Counter[Right] = Counter()


@asynccontextmanager
async def _json_body(
    request: Request, adapter: TypeAdapter[Any], right: Right
) -> AsyncIterator[Any]:
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content_type != "application/json":  # which a foreign page cannot send unasked
        raise WrongContentType("Send JSON, with the header Content-Type: application/json.")
    announced = int(request.headers.get("content-length", 0))
    body = bytearray()
    try:
        async with deadline():
            async for chunk in request.stream():
                body += chunk
                _bytes_in_flight[right] += len(chunk)
                if max(announced, len(body)) > MAX_BODY_BYTES:
                    limit = MAX_BODY_BYTES >> 20
                    raise TooLarge(f"A JSON body holds at most {limit} MiB. Send parts, or a file.")
                if _bytes_in_flight[right] > MAX_BYTES_IN_FLIGHT:
                    raise Unavailable("Too many large requests are under way. Try again shortly.")
        # A parsed value takes a hundred times the room of its shortest spelling.
        if len(body) > MAX_BODY_VALUES and sum(map(body.count, b",[{")) > MAX_BODY_VALUES:
            raise TooLarge(f"A JSON body holds at most {MAX_BODY_VALUES:,} values. Send parts.")
        try:
            value = adapter.validate_json(body.removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            raise invalid("body", error) from None
        yield value
    finally:
        _bytes_in_flight[right] -= len(body)
