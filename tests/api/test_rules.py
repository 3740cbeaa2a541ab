"""The rules that every route follows."""

from urllib.parse import quote

import pytest

from app.api.routing import MAX_BODY_BYTES

JSON = {"Content-Type": "application/json"}
RATING = {"user_id": "u", "item_id": "i", "rating": 3}


def problem(reply, status):
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    body = reply.json()
    assert body.keys() == {"status", "title", "detail", "code", "errors"}
    return body


def test_any_id_works_on_every_route(client):
    ids = [
        "a/b",
        "é ?#%",
        "a/ratings",
        "%2F",
        "a+b",
        " ",
        "../x",
        "'; --",
        '\\N"',
        "😀" * 63,
        "007",
        "7",
    ]
    for id in ids:
        path = quote(id, safe="")
        client.call("POST", "/ratings", {"user_id": id, "item_id": id, "rating": 4})
        [rating] = client.call("GET", f"/users/{path}/ratings")["ratings"]
        assert rating["item_id"] == id
        assert client.call("GET", f"/items/{path}")["rating_count"] == 1
        assert client.call("GET", f"/items/{path}/similar")["item_known"]
        assert client.call("GET", f"/users/{path}/recommendations")["user_known"]
        assert client.predict(id, id)["basis"] == "personal"
        client.call("DELETE", f"/users/{path}/ratings/{path}")
        assert client.call("GET", f"/users/{path}/ratings")["total"] == 0


def test_a_number_is_the_same_id_as_its_text(client):
    client.call("POST", "/ratings", {"user_id": 42, "item_id": 7, "rating": 4})
    client.call("POST", "/ratings", {"user_id": "42", "item_id": "007", "rating": 2})
    ratings = client.call("GET", "/users/42/ratings")["ratings"]
    assert {r["item_id"]: r["rating"] for r in ratings} == {"7": 4, "007": 2}
    assert client.call("POST", "/recommendations", {"exclude": [7]})["items"][0]["item_id"] == "007"


@pytest.mark.parametrize(
    "wrong",
    [
        '"user_id": 1.0',
        '"user_id": true',
        '"user_id": "\\u0000"',
        '"user_id": "\\ud800"',
        '"rating": NaN',
        '"rating": 1e999',
        '"rating": true',
        '"rating": "4"',
        '"rating": 0',
        '"timestamp": 99999999999999',
        '"stars": 4',
        '"rating": ' + "[" * 5000 + "]" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_one_wrong_row_stores_nothing(demo, wrong):
    good = '"user_id": "nobody", "item_id": "space-1", "rating": 3'
    reply = demo.post("/ratings", content=f"[{{{good}}}, {{{good}, {wrong}}}]", headers=JSON)
    assert problem(reply, 422)["errors"]
    assert demo.call("GET", "/users/nobody/ratings")["total"] == 0


def test_refusals_say_what_to_do(demo):
    outside = demo.post("/ratings", json=RATING | {"rating": 9})
    assert "PREDILECT_RATING_SCALE" in problem(outside, 422)["detail"]
    assert "Content-Type" in problem(demo.post("/ratings", data=RATING), 415)["detail"]
    assert "query.limit" in problem(demo.get("/users/u/recommendations?limit=3"), 422)["detail"]
    assert "query.x" in problem(demo.get("/model?x=1"), 422)["detail"]
    assert "query.n" in problem(demo.get("/items?n=1&n=2"), 422)["detail"]
    assert "UTF-8" in problem(demo.get("/users/%FF/ratings"), 422)["detail"]
    assert "path.user_id" in problem(demo.get("/users/%00/ratings"), 422)["detail"]
    assert "/docs" in problem(demo.get("/nowhere"), 404)["detail"]
    assert problem(demo.put("/ratings"), 405)


def test_limits(demo):
    assert len(problem(demo.post("/ratings", json=[{}] * 100), 422)["errors"]) == 20
    assert "10000" in problem(demo.post("/ratings", json=[RATING] * 10_001), 422)["detail"]
    problem(demo.post("/items", json={"item_id": "i", "title": "x" * 1001}), 422)
    problem(demo.post("/items", json={"item_id": "i", "tags": [*map(str, range(101))]}), 422)
    problem(demo.get("/users/u/recommendations?n=1001"), 422)
    problem(demo.post("/ratings", json=[[[]]] * 200_000), 413)
    padding = b" " * (MAX_BODY_BYTES + 1)
    problem(demo.post("/ratings", content=padding, headers=JSON), 413)
    problem(demo.post("/ratings", content=iter([padding]), headers=JSON), 413)


def test_a_full_batch_is_stored_and_paged_newest_first(client):
    rows = [RATING | {"item_id": n, "timestamp": 1_000_000 + n} for n in range(10_000)]
    assert client.call("POST", "/ratings", rows) == {"received": 10_000, "stored": 10_000}
    older = RATING | {"item_id": 9998, "timestamp": "1970-01-02"}
    assert client.call("POST", "/ratings", older) == {"received": 1, "stored": 0}
    page = client.call("GET", "/users/u/ratings", n=1, offset=1)
    assert page["total"] == 10_000
    assert page["ratings"] == [
        {"item_id": "9998", "rating": 3, "timestamp": "1970-01-12T16:33:18Z"}
    ]
    assert client.listed("u") == []


def test_one_event_for_each_type(client):
    types = ["view", "view", "click"]
    events = [
        {"user_id": "u", "item_id": "i", "type": t, "timestamp": n} for n, t in enumerate(types)
    ]
    assert client.call("POST", "/events", events) == {"received": 3, "stored": 2}
    listed = client.call("GET", "/users/u/events")["events"]
    assert [(e["type"], e["timestamp"][-3:]) for e in listed] == [("click", "02Z"), ("view", "01Z")]
    assert client.predict("u", "i")["predicted_rating"] is None
    client.rate("u", i=4)
    client.call("DELETE", "/users/u/events/i")
    assert client.model()["data"] == {"ratings": 1, "events": 0, "users": 1, "items": 1}


def test_a_request_keeps_a_plain_id_of_its_own(demo):
    assert demo.get("/health", headers={"X-Request-ID": "abc-1"}).headers["x-request-id"] == "abc-1"
    assert " " not in demo.get("/health", headers={"X-Request-ID": "a b"}).headers["x-request-id"]
