"""What follows each write without a training: the trend, repeats and items' words."""

import pytest

from app.service import serving
from app.store import recent
from tests.postgres import execute
from tests.servers import eventually

DAY, NOON = 86_400, 1_700_049_600


def view(client, item, users, time=None, type="view"):
    rows = [{"user_id": f"u{n}", "item_id": item, "type": type, "timestamp": time} for n in users]
    return client.call("POST", "/events", rows)


def first(client):
    entry = client.call("GET", "/users/stranger/recommendations")["items"][0]
    return entry["item_id"], entry["source"]


@pytest.fixture
def site(client):
    """A trained site with a bestseller, whose log ends at `NOON`."""
    rows = [(n, "old") for n in range(300)] + [(n, f"item-{n % 30}") for n in range(300)]
    events = [
        {"user_id": f"u{n}", "item_id": item, "type": "view", "timestamp": NOON - 60 * n}
        for n, item in rows
    ]
    client.call("POST", "/events", events)
    client.train()
    assert first(client) == ("old", "popular")
    return client


def test_a_crowd_trends_at_once_on_every_replica_and_after_a_restart(site, serve, database_url):
    replica = serve(database_url)
    view(site, "news", range(1000, 1200))
    assert first(site) == first(replica) == first(serve(database_url)) == ("news", "trending")


def test_one_user_and_a_back_fill_are_no_trend(site):
    for type in ("view", "click", "cart", "purchase", "like") * 20:
        view(site, "spam", [1], type=type)
    view(site, "archive", range(1000, 1200), NOON - 99 * DAY)
    assert first(site) == ("old", "popular")


def test_erased_users_leave_the_trend(site, database_url):
    view(site, "news", range(1000, 1030))

    def source():
        reply = site.call("POST", "/recommendations", {"candidates": ["news"]})
        return reply["items"][0]["source"]

    assert source() == "trending"
    for n in range(1000, 1030):
        site.call("DELETE", f"/users/u{n}")
    eventually(lambda: source() == "popular", 10)
    assert execute(database_url, "SELECT count(*) FROM recent_feedback") == [(600,)]


def test_a_pair_leaves_the_trend_with_its_last_feedback(client, database_url):
    view(client, "i", [1])
    client.rate("u1", i=4)
    for kind, rows_left in ("ratings", 1), ("events", 0):
        client.call("DELETE", f"/users/u1/{kind}/i")
        assert execute(database_url, "SELECT count(*) FROM recent_feedback") == [(rows_left,)]


def test_only_the_newest_rows_are_kept_for_the_trend(client, database_url, monkeypatch):
    monkeypatch.setattr(recent, "WINDOW", 10)
    for n in [*range(0, 60, 2), *range(1, 60, 2)]:
        view(client, "i", [n], NOON + n)
    kept = sorted(
        second - NOON for (second,) in execute(database_url, "SELECT second FROM recent_feedback")
    )
    assert (kept[-10:], len(kept) <= 16) == (list(range(50, 60)), True)


def test_an_event_is_kept_once_a_day_with_its_latest_time(client):
    times = [NOON + 60, NOON, NOON + DAY, NOON + DAY + 60]
    assert [view(client, "tea", [1], time, "cart")["stored"] for time in times] == [1, 0, 1, 1]
    exported = client.get("/export/events").text
    assert exported.splitlines()[1:] == [
        "u1,tea,cart,2023-11-15T12:01:00Z",
        "u1,tea,cart,2023-11-16T12:01:00Z",
    ]
    again = exported + "u1,tea,cart,2023-11-16T08:00:00Z\nu1,tea,cart,2023-11-17T08:00:00Z\n"
    for _ in range(2):
        assert client.post("/import/events", content=again).json()["repeated"] == 1
        assert client.call("GET", "/users/u1/events")["total"] == 3
    assert client.listed("u1", seen="only") == ["tea"]
    client.call("DELETE", "/users/u1/events/tea")
    assert client.model()["data"]["events"] == 0


def test_a_description_counts_at_once_in_chinese_too(client):
    texts = ["西湖龙井绿茶", "不锈钢炒锅", "铸铁炒锅", "有机绿茶礼盒"]
    items = [{"item_id": str(n), "description": text} for n, text in enumerate(texts)]
    client.call("POST", "/items", items)
    view(client, "0", [1])
    entry = client.call("GET", "/users/u1/recommendations", explain=True)["items"][0]
    assert (entry["item_id"], entry["source"], entry["because"]) == ("3", "tags", ["0"])
    assert [item["description"] for item in client.call("GET", "/items")["items"]] == texts
    client.call("POST", "/items", {"item_id": "1", "title": "Wok"})
    assert client.call("GET", "/items/1")["description"] == texts[1]


def test_a_description_has_a_limit_in_json_and_in_files(serve):
    client = serve()
    for length, status in (20_000, 200), (20_001, 422):
        text = "x" * length
        assert (
            client.post("/items", json={"item_id": "a", "description": text}).status_code == status
        )
        file = f"item_id,description\nb,{text}\n"
        assert client.post("/import/items", content=file).status_code == status
    assert client.get("/export/items").text.count("x" * 20_000) == 2


def test_inline_views_count_beside_a_stored_history(demo):
    events = [{"item_id": f"western-{n}", "type": "view"} for n in (1, 2, 3)]
    reply = demo.call("POST", "/recommendations", {"user_id": "space-fan-3", "events": events})
    assert sum(entry["item_id"].startswith("western") for entry in reply["items"]) >= 3


def test_a_visit_gives_one_list_however_soon_it_follows_the_stored_rows(demo, monkeypatch):
    view(demo, "crime-1", ["-quick"], NOON)
    visit = {"user_id": "u-quick", "events": [{"item_id": "western-1", "type": "view"}]}

    def listed_at(second):
        monkeypatch.setattr(serving, "now_ms", lambda: 1000 * second)
        return demo.call("POST", "/recommendations", visit)["items"]

    assert listed_at(NOON) == listed_at(NOON + 1) == listed_at(NOON + 2)
