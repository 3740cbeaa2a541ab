import random

import pytest

from app.data.feedback import History, Kind, TrainingData
from app.lists.baskets import fit_baskets
from app.lists.catalogue import Catalogue
from tests.conftest import start_app

NOON, DAY = 1_700_049_600, 86_400
MEALS = {
    "spaghetti": ["tomato sauce", "parmesan"],
    "tortilla": ["salsa", "black beans"],
    "muesli": ["yoghurt", "honey"],
    "rice": ["curry paste", "coconut milk"],
}


@pytest.fixture(scope="module")
def grocer(module_stack, tmp_path_factory):
    """Each basket has one brand of a staple, and some of what goes with it. Most have towels."""
    rng, events = random.Random(1), []
    for basket in range(1200):
        staple = rng.choice([*MEALS])
        bought = [f"{staple} {rng.choice('ABC')}", f"thing {rng.randrange(40)}"]
        bought += [item for item in MEALS[staple] if rng.random() < 0.5]
        bought += ["paper towels"] * (rng.random() < 0.8)
        times = (NOON + basket * DAY // 10 + 300 * n for n in range(9))
        user = {"user_id": basket % 97, "type": "purchase"}
        events += [user | {"item_id": item, "timestamp": next(times)} for item in bought]
    client = start_app(module_stack, f"sqlite:///{tmp_path_factory.mktemp('grocer')}/shop.db")
    client.call("POST", "/events", events)
    titles = [*{event["item_id"] for event in events}, "spaghetti D", "spicy tomato sauce"]
    client.call("POST", "/items", [{"item_id": title, "title": title} for title in sorted(titles)])
    client.train()
    return client


def together(client, *cart, **parameters):
    reply = client.call("GET", "/bought-together", item_id=cart, **parameters)
    return reply["basis"], [entry["item_id"] for entry in reply["items"]]


def test_spaghetti_gives_sauce_and_neither_spaghetti_nor_paper_towels(grocer):
    basis, items = together(grocer, "spaghetti A", n=5)
    assert (basis, {*items[:2]}) == ("baskets", {"tomato sauce", "parmesan"})
    assert not {"spaghetti B", "spaghetti C", "spaghetti D", "paper towels"} & {*items}


def test_a_cart_gets_what_goes_with_each_item_and_says_which(grocer):
    cart = ["spaghetti A", "muesli B", "honey", "unheard-of"]
    entries = grocer.call("GET", "/bought-together", item_id=cart, explain=True)["items"]
    reasons = {e["item_id"]: e["because"] for e in entries if e["source"] == "together"}
    assert reasons["tomato sauce"] == reasons["parmesan"] == ["spaghetti A"]
    assert {*reasons["yoghurt"]} == {"muesli B", "honey"}
    assert not {*cart} & {entry["item_id"] for entry in entries}


def test_rotation_keeps_the_partners_first(grocer):
    for week in range(8):
        assert {*together(grocer, "rice C", n=2, rotate=week)[1]} == {*MEALS["rice"]}


def test_one_shared_basket_does_not_make_rivals_partners():
    items = [0, 1] * 300 + [0, 1]
    rows = History.of(items, [Kind.PURCHASE] * 602, [0] * 602, [NOON] * 602)
    data = TrainingData.of([*range(601), 600], rows, [(), ()])
    assert len(fit_baskets(data, Catalogue()).items) == 0


def test_the_parts_of_a_set_are_followed_by_more_of_it(demo):
    basis, items = together(demo, "space-1")
    assert (basis, {item.partition("-")[0] for item in items}) == ("baskets", {"space"})


def test_without_baskets_it_falls_back_and_says_so(grocer, demo):
    basis, items = together(grocer, "spaghetti D")
    assert (basis, items[0][:9]) == ("similar", "spaghetti")
    assert together(grocer, "unheard-of") == ("popular", grocer.listed("stranger"))
    similar = [entry["item_id"] for entry in demo.call("GET", "/items/space-13/similar")["items"]]
    assert together(demo, "space-13") == ("similar", similar)  # which nobody has bought


def test_a_basket_is_one_users_purchases_within_an_hour(serve):
    client = serve()
    rows = [
        ("u", "tent", "purchase", 0),
        ("u", "pegs", "purchase", 3000),
        ("u", "stove", "view", 10),
        ("u", "soap", "purchase", 7000),
        ("v", "map", "purchase", 5),
    ]
    events = [{"user_id": u, "item_id": i, "type": k, "timestamp": NOON + t} for u, i, k, t in rows]
    client.call("POST", "/events", events)
    client.train()
    entries = client.call("GET", "/bought-together", item_id="tent")["items"]
    assert [entry["item_id"] for entry in entries if entry["source"] == "together"] == ["pegs"]
