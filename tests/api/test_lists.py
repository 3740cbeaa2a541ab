"""Among these, the faults that users of other recommenders report most."""

from collections import Counter

import pytest

from app.data.errors import InvalidInput
from app.service.demo import fill_with_demo
from tests.servers import eventually

RANKINGS = ["relevance", "rating"]


def ids(reply):
    return [entry["item_id"] for entry in reply["items"]]


def favourite_genre(item_ids):
    return Counter(id.split("-")[0] for id in item_ids).most_common(1)[0][0]


@pytest.mark.parametrize("rank_by", RANKINGS)
def test_pages_never_run_dry(demo, rank_by):
    user, seen = f"pager-{rank_by}", []
    while page := demo.listed(user, n=50, rank_by=rank_by):
        pages = [demo.listed(user, n=25, offset=offset, rank_by=rank_by) for offset in (0, 25)]
        assert pages[0] + pages[1] == page
        demo.rate(user, **dict.fromkeys(page, 3))
        seen += page
    assert len(seen) == len(set(seen)) == 240


def test_a_filter_comes_before_the_cut(demo):
    assert len(demo.listed("space-fan-1", n=15, tag=["romance", "funny"])) == 15


@pytest.mark.parametrize("rank_by", RANKINGS)
def test_people_get_their_own_lists(demo, rank_by):
    for genre in ("space", "crime", "romance"):
        assert favourite_genre(demo.listed(f"{genre}-fan-2", rank_by=rank_by)) == genre


def test_a_stranger_gets_popular_items(demo):
    reply = demo.call("GET", "/users/stranger/recommendations")
    assert not reply["user_known"]
    assert {entry["source"] for entry in reply["items"]} == {"popular", "trending"}
    assert ids(demo.call("POST", "/recommendations", {})) == ids(reply)


def test_what_a_user_has_seen_is_hidden_unless_asked_for(demo):
    types = ["view", "click", "purchase", "dismiss"]
    events = [
        {"user_id": "clicker", "item_id": f"space-{n}", "type": t} for n, t in enumerate(types, 1)
    ]
    demo.call("POST", "/events", events)
    demo.rate("clicker", **{"space-5": 5})
    everything = {*demo.listed("stranger", n=1000)}
    assert everything - {*demo.listed("clicker", n=1000)} == {f"space-{n}" for n in range(1, 6)}
    assert everything - {*demo.listed("clicker", n=1000, seen="include")} == {"space-4"}


def test_similar_items_share_a_genre(demo):
    assert favourite_genre(ids(demo.call("GET", "/items/western-3/similar"))) == "western"


def test_a_visitor_gets_what_a_user_would_and_is_not_stored(demo):
    ratings = [{"item_id": f"fantasy-{n}", "rating": 5, "timestamp": 1_700_000_000} for n in (1, 2)]
    before = demo.model()["data"]
    visit = demo.call("POST", "/recommendations", {"ratings": ratings, "explain": True})
    assert demo.model()["data"] == before
    assert favourite_genre(ids(visit)) == "fantasy"
    assert {*visit["items"][0]["because"]} in (
        {"fantasy-1"},
        {"fantasy-2"},
        {"fantasy-1", "fantasy-2"},
    )
    demo.call("POST", "/ratings", [rating | {"user_id": "signed-up"} for rating in ratings])
    assert (
        demo.call("GET", "/users/signed-up/recommendations", explain=True)["items"]
        == visit["items"]
    )


def test_a_new_item_is_served_by_its_tags_at_once(serve, demo_url):
    client = serve(demo_url)
    client.call("POST", "/items", {"item_id": "new", "tags": ["space", "dark"]})
    assert favourite_genre(ids(client.call("GET", "/items/new/similar"))) == "space"
    places = [client.listed(f"{genre}-fan-1", n=1000).index("new") for genre in ("space", "crime")]
    assert places[0] < places[1]


def test_a_training_under_way_does_not_bring_a_deleted_item_back(serve, demo_url):
    client = serve(demo_url)
    favourite = client.listed("stranger")[0]
    client.call("POST", "/model/train")
    eventually(lambda: client.model()["training"]["stage"] != "waiting")
    client.call("DELETE", f"/items/{favourite}")
    client.wait_for_version(2)
    assert len(client.listed("stranger", n=1000)) == 239
    assert favourite not in client.listed("stranger", n=1000)


def test_a_deleted_item_has_no_neighbours(serve, demo_url):
    client = serve(demo_url)
    client.call("DELETE", "/items/western-3")
    reply = client.call("GET", "/items/western-3/similar", explain=True)
    assert not reply["item_known"]
    assert reply["items"] == client.call("GET", "/items/unheard-of/similar", explain=True)["items"]


def test_the_demo_refuses_other_data(serve, database_url, store):
    client = serve(database_url)
    client.rate("u", i=3)
    with pytest.raises(InvalidInput, match="other data"):
        fill_with_demo(store)
    assert client.model()["data"]["items"] == 1


def test_before_any_model_a_dismissal_is_not_popularity(serve):
    client = serve()
    events = [("a", "hated", "dismiss"), ("b", "hated", "dismiss"), ("a", "bought", "purchase")]
    client.call(
        "POST",
        "/events",
        [dict(zip(("user_id", "item_id", "type"), e, strict=True)) for e in events],
    )
    assert client.listed("x") == ["bought", "hated"]


def test_a_user_with_100_000_ratings_gets_the_few_items_left(serve):
    client = serve(model_params='{"sweeps": 2}')
    for start in range(0, 100_000, 10_000):
        client.rate("busy", **{str(n): 1 + n % 5 for n in range(start, start + 10_000)})
    client.rate("other", left=5, **{"1": 4})
    client.train()
    assert client.listed("busy", explain=True) == ["left"]
