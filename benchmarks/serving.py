"""Reads that the cache can answer, beside a bare FastAPI route."""

import json
import random

from benchmarks.fits import surprise_trainset
from benchmarks.load import RATE, get, in_turns, lists_of, load
from benchmarks.peer import peer_server
from benchmarks.result import Result, best_seconds

JSON = {"Content-Type": "application/json"}


def reads(bench, kind):
    users, items, rng = bench.ids("usual", 0), bench.ids("usual", 1), random.Random(0)
    predictions = [get(f"/predict?user_id={u}&item_id={rng.choice(items)}") for u in users]
    routes = {
        "Cached lists": (lists_of(users), 0.45),
        "`GET /predict`": (predictions, 0.55),
        "A user's ratings": ([get(f"/users/{user}/ratings") for user in users], 0.25),
        "One item": ([get(f"/items/{item}") for item in items], 0.25),
    }
    with peer_server(bench, "usual") as peer, bench.server(bench.trained(kind)) as server:
        load(server.port, lists_of(users), seconds=30, once=True)
        ours = [(server.port, sent) for sent, _ in routes.values()]
        bare, *rates = in_turns((peer, [get("/ready")]), *ours, rounds=3)
        for (name, (_, target)), rate in zip(routes.items(), rates, strict=True):
            target = target if kind == "SQLite" else None
            yield Result(f"{name}, {kind}", rate, RATE, "a bare route", bare, target)
        yield from _many_predictions(bench, server.client, kind, users, items)


def placements(bench):
    """A cached list is the cheapest, so counting weighs most on it."""
    users = bench.ids("usual", 0)[:1000]
    with bench.server(bench.trained("SQLite")) as server:
        for what, query in {"Cached lists": "?n=10", "Lists made anew": "?exclude=none"}.items():
            plain, placed = lists_of(users, query), lists_of(users, f"{query}&placement=home")
            load(server.port, plain, once=True)
            without, counted = in_turns((server.port, plain), (server.port, placed), rounds=9)
            yield Result(f"{what}, with a placement", counted, RATE, "without", without, 1 / 1.05)


def _many_predictions(bench, client, kind, users, items):
    import surprise

    rng = random.Random(0)
    pairs = [(rng.choice(users), rng.choice(items)) for _ in range(10_000)]
    body = json.dumps({"pairs": [{"user_id": user, "item_id": item} for user, item in pairs]})
    ours = best_seconds(
        lambda: client.post("/predict", content=body, headers=JSON).raise_for_status(), 9
    )
    train = bench.split[0]
    model = surprise.SVD(n_epochs=1).fit(surprise_trainset(train))
    test = [(rng.randrange(train.user_count), rng.randrange(train.item_count), 3) for _ in pairs]
    theirs = best_seconds(lambda: model.test(test), 9)
    what = f"`POST /predict`, 10,000 pairs, {kind}"
    yield Result(what, 1000 * ours, "ms", "Surprise in process", 1000 * theirs, 1)


def swap_models(client):
    versions = client.call("GET", "/model/versions")["versions"]
    if len(versions) == 1:
        client.train()
    client.call("PUT", "/model/pin", {"version": versions[-1]["version"]})
    client.call("DELETE", "/model/pin")


def upload(client, content):
    client.post("/import/ratings", content=content).raise_for_status()
