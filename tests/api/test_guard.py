import asyncio
from typing import Annotated

import pytest
from fastapi import APIRouter, Depends

from app.api.application import create_app
from app.api.routing import Route
from app.settings import Settings
from tests.conftest import open_store

OPEN = {"GET /health", "GET /ready"}
READABLE = {
    "GET /predict",
    "POST /predict",
    "GET /users/{user_id}/recommendations",
    "GET /items/{item_id}/similar",
    "GET /bought-together",
    "POST /recommendations",
    "GET /items",
    "GET /tags",
    "GET /items/{item_id}",
    "GET /results",
    "GET /model",
    "GET /model/versions",
    "GET /metrics",
}


def test_what_each_key_allows_on_every_route(serve):
    client = serve(api_keys="old,new", read_keys="reader")
    for path, methods in client.call("GET", "/openapi.json")["paths"].items():
        for method in map(str.upper, methods):
            route = f"{method} {path}"

            def refusal(headers, method=method, path=path):
                # The unknown parameter stops a request that passes, so that none does any work.
                return client.request(method, f"{path}?unknown=1", headers=headers).status_code

            for headers in ({}, {"X-API-Key": "ne"}, {"Authorization": "Basic new"}):
                assert refusal(headers) == (422 if route in OPEN else 401), route
            assert refusal({"X-API-Key": "reader"}) == (422 if route in OPEN | READABLE else 403), (
                route
            )
            assert refusal({"X-API-Key": "old"}) == refusal({"Authorization": "Bearer new"}) == 422
    assert client.get("/docs").is_success
    assert client.get("/model", headers={"X-API-Key": "new", "Host": "shop.example"}).is_success


@pytest.mark.parametrize(
    ("headers", "setting"),
    [
        ({"Host": "shop.example"}, "ALLOWED_HOSTS"),
        ({"Host": "localhost.shop.example:8000"}, "ALLOWED_HOSTS"),
        ({"Origin": "https://shop.example"}, "API_KEYS"),
        ({"Origin": "http://127.0.0.1:1"}, "API_KEYS"),
        ({"Origin": "null"}, "API_KEYS"),
        ({"X-Forwarded-For": "203.0.113.7"}, "ALLOW_KEYLESS"),
        ({"X-Real-IP": "203.0.113.7"}, "ALLOW_KEYLESS"),
        ({"Forwarded": "for=203.0.113.7"}, "ALLOW_KEYLESS"),
    ],
)
def test_without_keys_strangers_are_refused(demo, headers, setting):
    reply = demo.post("/model/train", headers=headers)
    assert reply.status_code == 403
    assert f"PREDILECT_{setting}" in reply.json()["detail"]


@pytest.mark.parametrize("path", ["/health", "/ready"])
def test_probes_may_send_any_host(demo, path):
    assert demo.get(path, headers={"Host": "192.0.2.1:8000", "Via": "1.1 balancer"}).is_success


def test_a_proxy_may_stand_in_for_keys(serve):
    client = serve(allow_keyless=True)
    assert client.get("/model", headers={"X-Forwarded-For": "203.0.113.7"}).is_success


def deny():
    raise AssertionError("a check that must not be skipped")


@pytest.mark.parametrize("place", ["argument", "route", "router", "inclusion", "application"])
def test_a_dependency_that_would_be_skipped_stops_start_up(sqlite_url, stack, place):
    def at(wanted):
        return {"dependencies": [Depends(deny)] if place == wanted else []}

    async def plain() -> None: ...

    async def guarded(user: Annotated[None, Depends(deny)]) -> None: ...

    async def start():
        async with app.router.lifespan_context(app):
            pass

    open_store(stack, sqlite_url)
    app = create_app(Settings(_env_file=None, database_url=sqlite_url))
    router = APIRouter(route_class=Route, **at("router"))
    router.get("/new", **at("route"))(guarded if place == "argument" else plain)
    app.include_router(router, **at("inclusion"))
    app.router.dependencies += at("application")["dependencies"]
    with pytest.raises(TypeError, match="would skip"):
        asyncio.run(start())


def test_without_keys_local_and_allowed_names_are_answered(serve):
    client = serve(allowed_hosts="Recommender")
    for host in ("localhost:8000", "[::1]:8000", "[::1]", "recommender:8000"):
        assert client.get("/model", headers={"Host": host, "Origin": f"http://{host}"}).is_success
