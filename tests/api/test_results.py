import time
from collections import Counter

import sqlalchemy as sa

from app.results.groups import KEPT_DAYS, Cell
from app.service import results as counting
from app.store import results as stored
from app.store.tables import list_counts, receipts
from tests.servers import eventually


def place(client, user, placement="home", **parameters):
    return client.call("GET", f"/users/{user}/recommendations", placement=placement, **parameters)


def event(user, item, type="click", **more):
    return {"user_id": user, "item_id": item, "type": type, **more}


def totals(client, **parameters):
    placements = client.call("GET", "/results", **parameters)["placements"]
    return {one["placement"]: (one["lists"], one["clicks"]) for one in placements}


def move_clock(monkeypatch, days):
    today = counting._today()
    monkeypatch.setattr(counting, "_today", lambda: today + days)


def test_only_lists_with_a_placement_count(client):
    assert "list_id" not in client.call("GET", "/users/ann/recommendations")
    assert totals(client) == {}
    replies = [
        place(client, "ann"),
        client.call("GET", "/items/a/similar", placement="pâge 2", user_id="ann"),
        client.call("GET", "/bought-together", placement="cart", item_id="a"),
        client.call("POST", "/recommendations", {"placement": "home"}),
    ]
    assert [reply["group"] for reply in replies] == ["treatment", "treatment", None, None]
    client.call("POST", "/events", [event("ann", "b", list_id=r["list_id"]) for r in replies])
    assert totals(client) == {"home": (2, 2), "pâge 2": (1, 1), "cart": (1, 1)}

    results = client.call("GET", "/results")
    home = results["placements"][0]
    assert (home["lift"], results["purchases"], home["groups"]["treatment"]["lists"]) == (
        None,
        None,
        1,
    )
    assert [(day["day"], day["click_rate"]) for day in home["days"]] == [
        (time.strftime("%Y-%m-%d", time.gmtime()), 1)
    ]
    assert "PREDILECT_CONTROL_SHARE" in results["summary"]
    assert client.model()["data"]["users"] == 1
    assert 'predilect_clicks_total{group="none",placement="cart"}' in client.get("/metrics").text


def test_positive_feedback_counts_once(client):
    client.call("POST", "/events", event("ann", "a"))  # the same click, but not from the list
    list_id = place(client, "ann", seen="include")["list_id"]
    events = [event("ann", "a", type, list_id=list_id) for type in ("click", "cart", "dismiss")]
    ratings = [
        {"user_id": "ann", "item_id": item, "rating": rating, "list_id": list_id}
        for item, rating in (("b", 4), ("c", 1))
    ]
    for _ in range(2):
        client.call("POST", "/events", events * 2)
        client.call("POST", "/ratings", ratings)
        assert totals(client) == {"home": (1, 3)}

    refused = [event("ann", "d", list_id=list_id), event("ann", "")]
    assert client.post("/events", json=refused).status_code == 422
    assert totals(client) == {"home": (1, 3)}


def test_a_visitors_clicks_come_with_their_next_request(serve):
    client = serve()
    list_id = client.call("POST", "/recommendations", {"placement": "home"})["list_id"]
    visit = {"events": [{"item_id": "a", "type": "click", "list_id": list_id}]}
    client.call("POST", "/recommendations", visit)
    assert totals(client) == {"home": (1, 0)}
    for _ in range(2):
        client.call("POST", "/recommendations", visit | {"placement": "home"})
    assert totals(client) == {"home": (3, 1)}


def test_a_wrong_list_id_never_costs_the_event(serve, tmp_path, monkeypatch):
    client = serve()
    good = place(client, "ann")["list_id"]
    foreign = place(serve(f"sqlite:///{tmp_path}/other.db"), "ann")["list_id"]
    wrong = [foreign, good[:-1], f"{good} ", "", "é\0", "x" * 100_000, None, 7, [good], {"a": 1.5}]
    wrong += [f"{good[:n]}{'AB'[letter == 'A']}{good[n + 1 :]}" for n, letter in enumerate(good)]
    events = [event("ann", n, list_id=list_id) for n, list_id in enumerate(wrong)]
    assert client.call("POST", "/events", events)["stored"] == len(wrong)

    move_clock(monkeypatch, counting.LIVE_DAYS + 1)
    assert client.call("POST", "/events", event("ann", "late", list_id=good))["stored"] == 1
    assert totals(client) == {"home": (1, 0)}


def test_a_click_counts_on_the_day_of_its_list(serve, monkeypatch):
    client = serve()
    list_id = place(client, "ann")["list_id"]
    client.call("POST", "/events", event("ann", "a", list_id=list_id))
    move_clock(monkeypatch, 1)
    client.call("POST", "/events", [event("ann", item, list_id=list_id) for item in "ab"])
    place(client, "ann")
    assert totals(client) == {"home": (2, 2)}
    assert totals(client, days=1) == {"home": (1, 0)}


def test_the_control_group_gets_the_trending_list_under_the_same_filters(serve, demo_url):
    client = serve(demo_url, control_share=0.25)
    users = [f"{genre}-fan-{n}" for genre in ("space", "crime") for n in range(1, 101)]
    groups = {user: place(client, user)["group"] for user in users}
    assert 30 < Counter(groups.values())["control"] < 70
    treated, held_out = (
        next(user for user in users if groups[user] == group) for group in ("treatment", "control")
    )

    def ids(path, **parameters):
        reply = client.call("GET", path, tag="funny", **parameters)
        return [entry["item_id"] for entry in reply["items"]]

    own = client.listed(held_out, tag="funny")
    trending = client.listed(held_out, tag="funny", rank_by="trending")
    assert ids(f"/users/{held_out}/recommendations", placement="home") == trending != own
    path = f"/users/{treated}/recommendations"
    assert ids(path, placement="home") == ids(path)

    placed = {"placement": "item", "user_id": held_out, "n": 9}
    assert ids(f"/items/{trending[0]}/similar", **placed) == trending[1:]
    assert ids("/bought-together", item_id=trending[0], **placed) == trending[1:]
    reply = client.call("POST", "/recommendations", placed | {"candidates": trending[::-2]})
    assert [entry["item_id"] for entry in reply["items"]] == trending[1::2]


def test_purchases_are_compared_for_each_active_user(serve, database_url):
    serve(database_url).call("POST", "/events", event("before", "a", "purchase"))
    client = serve(database_url, control_share=0.5)
    events = [event("backdated", "a", "purchase", timestamp=time.time() - 60)]
    expected = {group: Counter() for group in ("treatment", "control")}
    for user in range(200):
        group = place(client, user)["group"]
        bought = user % 3 * (2 if group == "treatment" else 1)
        events += [event(user, "a", "view"), *(event(user, n, "purchase") for n in range(bought))]
        expected[group].update(active_users=1, purchases=bought)
    client.call("POST", "/events", events)

    results = client.call("GET", "/results")
    purchases = results["purchases"]
    for group, figures in purchases["groups"].items():
        assert figures.items() >= expected[group].items()
    assert 1 < purchases["lift"]["low"] < 2 < purchases["lift"]["high"]
    assert "more purchases than the trending list" in results["summary"]


def test_a_change_of_the_share_starts_a_new_comparison(serve, database_url):
    def compared(client):
        [home] = client.call("GET", "/results")["placements"]
        return {group: (of["lists"], of["clicks"]) for group, of in home["groups"].items()}

    first = serve(database_url, control_share=1)
    list_id = place(first, "ann")["list_id"]
    assert compared(first) == {"treatment": (0, 0), "control": (1, 0)}
    assert compared(serve(database_url, control_share=1))["control"] == (1, 0)

    serve(database_url, control_share=0.3)
    last = serve(database_url, control_share=1)
    last.call("POST", "/events", event("ann", "a", list_id=list_id))
    assert compared(last)["control"] == (0, 0)
    assert totals(last) == {"home": (1, 1)}

    serve(database_url, control_share=0)
    eventually(lambda: place(first, "ann")["group"] == "treatment", 10)


def test_lists_past_the_limit_on_placements_are_served_and_pooled(serve):
    client = serve()
    replies = [place(client, "ann", f"page-{n}") for n in range(counting.MAX_PLACEMENTS + 5)]
    assert ["warnings" in reply for reply in replies[-6:]] == [False] + [True] * 5
    assert len(totals(client)) == counting.MAX_PLACEMENTS + 1
    restarted = serve()
    assert "warnings" in place(restarted, "ann", "another")
    assert "warnings" not in place(restarted, "ann", "page-0")
    assert totals(restarted)["(other)"] == (6, 0)
    too_long = client.get("/users/ann/recommendations", params={"placement": "x" * 65})
    assert (too_long.status_code, "64" in too_long.text) == (422, True)


def test_a_tally_adds_once_and_old_counts_expire(store):
    old, new = (Cell(day, 1, 0, 5, "home") for day in (100, 101))
    tally = stored.Tally(Counter({old: 3, new: 2}), {7: new})
    assert stored.add_tally(store, tally, 101) == {new: 1}
    assert stored.add_tally(store, tally, 101) == {}
    while stored.expire_counts(store, 100 + KEPT_DAYS, 7):
        pass
    with store.read() as connection:
        assert connection.execute(sa.select(list_counts)).all() == [(*new, 2, 1)]
        assert connection.execute(sa.select(receipts)).all() == []


def test_two_replicas_give_the_exact_totals_through_a_restart(launch, postgres):
    settings = {"database_url": postgres.new_database(), "control_share": 0.5, "auto_train": False}
    servers = [launch("serve", **settings) for _ in range(2)]
    one, other = (server.ready() for server in servers)
    events, groups = [], Counter()
    for user in range(100):
        replies = place(one, user), place(other, user)
        assert replies[0]["group"] == replies[1]["group"]
        groups[replies[0]["group"]] += 1
        events.append(event(user, "a", list_id=replies[0]["list_id"]))
    other.call("POST", "/events", events[:60])
    one.call("POST", "/events", events[40:80])
    servers[0].stop()
    launch("serve", **settings).ready().call("POST", "/events", events[70:])

    eventually(lambda: totals(other) == {"home": (200, 100)}, 10)
    [home] = other.call("GET", "/results")["placements"]
    assert {name: of["clicks"] for name, of in home["groups"].items()} == groups
    assert home["lift"] == {"value": 1, "low": 1, "high": 1}
