"""Merging a visitor into an account, and expiring old views."""

import time
from pathlib import Path

from app.store import removal
from tests.postgres import execute
from tests.servers import eventually

DAY, NOON = 86_400, 1_700_049_600


def post(client, user, *rows):
    for item, what, timestamp in rows:
        row = {"user_id": user, "item_id": item, "timestamp": timestamp}
        if isinstance(what, str):
            client.call("POST", "/events", row | {"type": what})
        else:
            client.call("POST", "/ratings", row | {"rating": what})


def exported(client):
    lines = (client.get(f"/export/{kind}").text.splitlines()[1:] for kind in ("ratings", "events"))
    return sorted(line.rpartition(",")[0] for some in lines for line in some)


def test_a_merge_moves_feedback_by_the_rules_of_a_write(client, database_url):
    post(client, "ada", ("a", 2, NOON), ("b", 5, NOON + 9), ("c", "view", NOON))
    post(client, "guest-7", ("a", 4, NOON + 9), ("b", 1, NOON), ("c", "view", NOON + 9))
    post(client, "guest-7", ("d", "cart", NOON))
    client.post("/import/events", content="user,item,type\nguest-7,e,like\n").raise_for_status()
    assert client.listed("ada") == ["d", "e"]

    for visitor, moved in ("guest-7", 5), ("guest-7", 0), ("ada", 0):
        reply = client.call("POST", "/users/ada/merge", {"from": visitor})
        assert reply == {"user_id": "ada", "moved": moved}
        assert client.model()["data"] == {"ratings": 2, "events": 3, "users": 1, "items": 5}
    assert exported(client) == ["ada,a,4.0", "ada,b,5.0", "ada,c,view", "ada,d,cart", "ada,e,like"]
    assert client.listed("ada") == []
    assert not client.call("GET", "/users/guest-7/recommendations")["user_known"]
    assert client.call("GET", "/items/a")["mean_rating"] == 4
    assert execute(database_url, "SELECT count(*), max(user_key) FROM recent_feedback") == [(4, 0)]
    if database_url.startswith("sqlite"):
        files = [Path(database_url.removeprefix("sqlite:///") + end) for end in ("", "-wal")]
        eventually(lambda: not any(b"guest-7" in file.read_bytes() for file in files), 10)


def test_a_merge_creates_the_account_only_for_feedback_and_keeps_the_gate(client, database_url):
    client.call("POST", "/users/nobody/merge", {"from": "unknown"})
    post(client, "7", ("a", "view", NOON))
    client.call("POST", "/users/new/merge", {"from": 7})
    assert client.listed("new", seen="only") == ["a"]
    assert execute(database_url, "SELECT user_count, erasures, trend_removals FROM state") == [
        (1, 0, 0)
    ]


def test_a_merge_that_fails_changes_nothing(client, monkeypatch):
    post(client, "guest", ("a", "view", NOON))
    monkeypatch.setattr(removal, "remove_recent", lambda *_: 1 / 0)
    assert client.post("/users/ada/merge", json={"from": "guest"}).status_code == 500
    totals = [client.call("GET", f"/users/{user}/events")["total"] for user in ("guest", "ada")]
    assert totals == [1, 0]


def test_old_views_and_the_users_left_with_nothing_expire(client, serve, database_url, monkeypatch):
    monkeypatch.setattr(removal, "_USERS_PER_STEP", 3)
    monkeypatch.setattr(removal, "_ROWS_PER_STEP", 2)
    old, new = time.time() - 31 * DAY, time.time() - 29 * DAY
    post(client, "buyer", ("a", "view", old), ("a", "purchase", old), ("b", 4, old))
    post(client, "buyer", ("c", "click", old), ("d", "dismiss", old), ("e", "view", new))
    for visitor in range(8):
        post(client, visitor, *((item, "view", old) for item in "abc"))
    client.post("/import/events", content="user,item,type\nundated,a,view\n").raise_for_status()
    assert len(client.listed("buyer", seen="only")) == 4

    serve(database_url, keep_views_days=30)
    eventually(lambda: client.model()["data"]["events"] == 4)
    kept = ["buyer,a,purchase", "buyer,b,4.0", "buyer,d,dismiss", "buyer,e,view", "undated,a,view"]
    assert exported(client) == kept
    assert client.model()["data"]["users"] == 2
    assert sorted(client.listed("buyer", seen="only")) == ["a", "b", "e"]
    assert execute(database_url, "SELECT count(*) FROM recent_feedback") == [(3,)]
