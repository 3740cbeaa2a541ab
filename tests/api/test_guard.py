import pytest

OPEN = {"GET /health", "GET /ready"}
READABLE = {
    "GET /predict",
    "POST /predict",
    "GET /users/{user_id}/recommendations",
    "GET /items/{item_id}/similar",
    "POST /recommendations",
    "GET /items",
    "GET /items/{item_id}",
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
    ],
)
def test_without_keys_strangers_are_refused(demo, headers, setting):
    reply = demo.post("/model/train", headers=headers)
    assert reply.status_code == 403
    assert f"PREDILECT_{setting}" in reply.json()["detail"]


def test_without_keys_local_and_allowed_names_are_answered(serve):
    client = serve(allowed_hosts="Recommender")
    for host in ("localhost:8000", "[::1]:8000", "[::1]", "recommender:8000"):
        assert client.get("/model", headers={"Host": host, "Origin": f"http://{host}"}).is_success
