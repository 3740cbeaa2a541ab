"""What a shop or a feed builds its pages with: properties, dates, rankings and adjustments."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.data.fields import now_ms
from app.lists import availability

NOON = 1_700_049_600
LIST = "/users/space-fan-4/recommendations"


def post_items(client, **properties):
    items = [{"item_id": id, "properties": given} for id, given in properties.items()]
    return client.post("/items", json=items)


def test_properties_merge_and_show_where_asked_for(client):
    post_items(client, a={"price": 4.5, "region": ["eu", "uk"], "new": True}, b={"price": 9})
    post_items(client, a={"price": 5, "new": None, "brand": "Acme"})
    expected = {"brand": "Acme", "price": 5, "region": ["eu", "uk"]}
    assert client.call("GET", "/items/a")["properties"] == expected
    entries = client.call("GET", LIST, properties=["price", "brand"])["items"]
    assert [e["properties"] for e in entries] == [{"price": 5, "brand": "Acme"}, {"price": 9}]
    assert "properties" not in client.call("GET", LIST)["items"][0]
    post_items(client, a=None)
    assert client.call("GET", "/items/a")["properties"] == {}


def test_properties_and_dates_neither_trigger_nor_disturb_learning(serve, demo_url):
    client = serve(demo_url)
    before = client.call("GET", LIST)
    changes = {"properties": {"price": 3, "word": "crime"}, "published_at": 5, "expires_at": 2**33}
    client.call("POST", "/items", [{"item_id": f"space-{n}", **changes} for n in range(1, 41)])
    assert client.model()["changes_waiting"] == 0
    assert client.call("GET", LIST) == before


def test_an_item_comes_and_goes_with_the_clock(serve, monkeypatch):
    client, now = serve(), now_ms()
    client.call("POST", "/items", {"item_id": "a", "published_at": now + 9000})
    client.call("POST", "/items", {"item_id": "b", "expires_at": now + 20_000})
    for passed, expected in (0, ["b"]), (9000, ["a", "b"]), (20_000, ["a"]), (8999, ["b"]):
        monkeypatch.setattr(availability, "now_ms", lambda passed=passed: now + passed)
        assert client.listed("u") == expected


def test_the_newest_go_by_publication_or_else_by_first_appearance(client):
    client.call("POST", "/items", [{"item_id": id} for id in ("logged", "first", "second")])
    client.call("POST", "/items", {"item_id": "dated", "published_at": NOON + 50})
    log = f"u,logged,view,{NOON + 99}\nv,logged,view,{NOON}\nu,late,view,{NOON + 60}"
    client.post("/import/events", content=log).raise_for_status()
    expected = ["second", "first", "late", "dated", "logged"]
    assert client.listed("stranger", rank_by="newest") == expected
    assert client.listed("v", rank_by="newest") == expected[:-1]


def test_trending_is_the_same_for_everyone_less_what_they_have_seen(serve, demo_url):
    client = serve(demo_url)
    crowd = [{"user_id": n, "item_id": "nature-40", "type": "click"} for n in range(900)]
    client.call("POST", "/events", crowd)
    everyone = client.listed("stranger", rank_by="trending", n=240)
    assert everyone[0] == "nature-40"
    had = client.listed("space-fan-4", seen="only", n=240)
    expected = [id for id in everyone if id not in had]
    assert client.listed("space-fan-4", rank_by="trending", n=240) == expected


@pytest.mark.parametrize(("share", "places"), [(0.2, [2, 7]), (0.5, [0, 2, 4, 6, 8]), (0, [])])
def test_a_promotion_gives_even_places_to_the_best_matching_items(demo, share, places):
    promote = json.dumps({"where": {"tags": "nature"}, "share": share})
    entries = demo.call("GET", LIST, promote=promote)["items"]
    assert [place for place, entry in enumerate(entries) if entry["promoted"]] == places
    promoted, others = (
        [e["item_id"] for e in entries if e["promoted"] is p] for p in (True, False)
    )
    assert promoted == demo.listed("space-fan-4", tag="nature")[: len(promoted)]
    assert others == demo.listed("space-fan-4")[: len(others)]


def test_diversity_spreads_a_series(serve, demo_url):
    client = serve(demo_url)
    titles = [f"Captain Zork and the Ring of Quux, part {n}" for n in range(1, 9)]
    series = [{"item_id": f"space-{n}", "title": title} for n, title in enumerate(titles, 1)]
    client.call("POST", "/items", series)

    def parts(diversity):
        entries = client.call("GET", "/items/space-1/similar", diversity=diversity)["items"]
        return sum("Zork" in entry["title"] for entry in entries)

    assert parts(0) >= 6
    assert parts(0) > parts(0.3) >= parts(1)
    assert 1 <= parts(1) <= 3


def test_rotation_varies_among_good_items_and_alike_for_one_text(demo):
    best = demo.listed("space-fan-4", n=35)
    weeks = [demo.listed("space-fan-4", rotate=f"week {n}") for n in range(12)]
    assert demo.listed("space-fan-4", rotate="week 0") == weeks[0]
    listed = [id for week in weeks for id in week]
    assert len({frozenset(week) for week in weeks}) >= 10
    assert sum(id in best for id in listed) >= 0.9 * len(listed)
    assert len({*listed}) >= 16


@pytest.mark.parametrize(
    ("parameter", "given", "named"),
    [
        ("where", '{"price": {"ge": 5}}', "price.ge is no operator"),
        ("where", '{"price": {"lt": "5"}}', "price.lt must be a number"),
        ("where", '{"price": {"not": {"lt": true}}}', "price.not.lt must be a number"),
        ("where", '{"price": null}', "price must be a number, text"),
        ("where", '{"price": [[1]]}', "price must be a number, text"),
        ("where", '{"price": {}}', "price needs a value"),
        ("where", '{"id": 9007199254740993}', "id is too large"),
        ("where", '{"tags": {"gt": 1}}', "tags.gt compares numbers"),
        ("where", '{"published_at": {"gt": "soon"}}', "published_at.gt must be Unix seconds"),
        ("where", "[1]", "must be an object"),
        ("where", "price<5", "must be JSON"),
        ("where", json.dumps({"a": [1] * 1001}), "1,000 values"),
        ("where", json.dumps(dict.fromkeys(range(51), 1)), "50 conditions"),
        ("where", '{"not":' * 99 + "{}" + "}" * 99, "50 conditions"),
        ("promote", '{"where": {}}', "share is missing"),
        ("promote", '{"where": {}, "share": 2}', "share must be a number from 0 to 1"),
        ("promote", '{"where": {"a": {"in": []}}, "share": 1}', "where.a.in is no operator"),
        ("diversity", "nan", "diversity"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_parameter_is_named(demo, parameter, given, named):
    reply = demo.get(LIST, params={parameter: given})
    assert reply.status_code == 422
    assert named in reply.json()["detail"]


def test_a_probable_typo_is_named_in_the_reply(serve):
    client = serve()
    post_items(client, a={"price": 3})
    for where, warning in [
        ({"prise": 3}, "No item has the property 'prise'."),
        ({"price": "3"}, "The property 'price' holds numbers, not text."),
    ]:
        for path in (LIST, "/items", "/items/b/similar"):
            reply = client.call("GET", path, where=json.dumps(where))
            assert (reply["items"], reply["warnings"]) == ([], [warning])
    assert "warnings" not in client.call("GET", LIST, where='{"price": 4}')
    post_items(client, a={"price": None})
    assert "warnings" in client.call("GET", LIST, where='{"price": 4}')


@pytest.mark.parametrize(
    "wrong", [{"a": {"b": 1}}, {"a": [1]}, {"tags": "x"}, {"": 1}, {"a": "\0"}, {"a": "x" * 8190}]
)
def test_a_wrong_property_is_refused(demo, wrong):
    assert post_items(demo, wrong=wrong).status_code == 422
    assert demo.get("/items/wrong").status_code == 404


def test_the_limits_hold_across_writes_and_free_up_again(client):
    assert post_items(client, a={"one": "x" * 5000}).is_success
    assert "8,192" in post_items(client, a={"two": "x" * 5000}).json()["detail"]
    assert post_items(client, b={f"p{n}": n for n in range(199)}).is_success
    assert "'extra' is one too many" in post_items(client, c={"extra": 1}).json()["detail"]
    client.call("DELETE", "/items/a")
    assert post_items(client, c={"extra": 1}).is_success


def test_a_write_past_a_limit_fails_alone(client):
    def post(n):
        return post_items(client, **{str(n): {"a": "x" * (8190 if n % 4 == 0 else 1)}}).status_code

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(post, range(64))) == [422, 200, 200, 200] * 16
    assert client.call("GET", "/items")["total"] == 48
