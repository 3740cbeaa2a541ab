"""The routes, on a server with one worker."""

import json
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

from sqlalchemy import MetaData

from app.store.database import Store
from app.store.lease import read_status
from app.store.tables import feedback
from benchmarks.bench import run
from benchmarks.fits import surprise_trainset
from benchmarks.load import get, load, send
from benchmarks.result import Result, best_seconds
from tests.postgres import free_port
from tests.servers import Client, Process, eventually

RATE = "requests/s"
JSON = {"Content-Type": "application/json"}


@contextmanager
def peer_server(bench, size):
    port = free_port()
    arguments = "-m", "benchmarks.peer_server", port, bench.file(size).resolve()
    with Process(*arguments, cwd=bench.scratch, command=sys.executable), Client(port) as client:
        eventually(client.is_ready)
        yield port


def lists_of(users, query=""):
    return [get(f"/users/{user}/recommendations{query}") for user in users]


def in_turns(*specs):
    """Each one's median rate over rounds in which all take part, so that drift hits all alike."""
    rounds = [
        [load(port, from_anywhere(sent), seconds=2).rate for port, sent in specs] for _ in range(3)
    ]
    return [median(rates) for rates in zip(*rounds, strict=True)]


def from_anywhere(sent):
    """Or each round would repeat the first requests of the last."""
    start = random.randrange(len(sent))
    return sent[start:] + sent[:start]


def reads(bench, kind):
    url, users, items = bench.trained(kind), bench.ids("usual", 0), bench.ids("usual", 1)
    rng = random.Random(0)
    lists = lists_of(users)
    predictions = [get(f"/predict?user_id={u}&item_id={rng.choice(items)}") for u in users]
    routes = {
        "Lists": lists,
        "Similar items": [get(f"/items/{item}/similar") for item in items],
        "`GET /predict`": predictions,
    }
    with peer_server(bench, "usual") as peer:
        with bench.server(url) as server:
            load(server.port, lists, seconds=30, once=True)
            specs = [(peer, [get("/ready")]), (peer, lists)]
            bare, theirs, *rates = in_turns(*specs, *((server.port, r) for r in routes.values()))
            for name, rate in zip(routes, rates, strict=True):
                share = 0.55 if kind == "SQLite" else 0.3
                yield Result(f"{name}, {kind}", rate, RATE, "a bare route", bare, share)
            target = 2.5 if kind == "SQLite" else None
            yield Result(f"Lists, {kind}", rates[0], RATE, "implicit", theirs, target)
            # No two of a user's requests in a row are alike, so no remembered list helps.
            changing = [
                one for pair in zip(lists_of(users, "?n=9"), lists, strict=True) for one in pair
            ]
            rate = load(server.port, changing).rate
            yield Result(f"Lists made anew, users cached, {kind}", rate, RATE, "implicit", theirs)
            yield from _many_predictions(bench, server.client, kind, users, items)
        for name, sent, beside, rate in (
            ("Lists", lists, "implicit", theirs),
            ("`GET /predict`", predictions, "a bare route", bare),
        ):
            with bench.server(url) as server:
                cold = load(server.port, sent, once=True).rate
            yield Result(f"{name}, no user cached, {kind}", cold, RATE, beside, rate)


def placements(bench):
    """A remembered list is the cheapest, so counting weighs most on it."""
    users = bench.ids("usual", 0)
    with bench.server(bench.trained("SQLite"), control_share=0.1) as server:
        for what, queries in {"Lists": ["n=10"], "Lists made anew": ["n=9", "n=10"]}.items():
            plain, placed = (
                [get(f"/users/{u}/recommendations?{q}{more}") for u in users for q in queries]
                for more in ("", "&placement=home")
            )
            rounds = []
            for _ in range(9):
                rates = []
                for sent in plain, placed:
                    load(server.port, sent, seconds=1)
                    rates.append(load(server.port, sent[:2000], seconds=2).rate)
                rounds.append(rates)
            without, counted = map(median, zip(*rounds, strict=True))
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


def large_lists(bench):
    users = bench.ids("large", 0)[:200_000]
    with bench.server(bench.trained("SQLite", "large"), auto_train=False) as server:
        with peer_server(bench, "large") as peer:
            theirs = load(peer, lists_of(users), seconds=5).rate
        ours = load(server.port, lists_of(users), seconds=5, once=True).rate
        yield Result("Lists on large, no user cached, SQLite", ours, RATE, "implicit", theirs, 2)


def writes(bench, kind):
    """On a copy of its own, with automatic retraining on."""
    url, users, items = bench.fresh(kind), bench.ids("usual", 0), bench.ids("usual", 1)
    run("import", bench.file("usual"), url=url)
    run("train", url=url)
    rng = random.Random(0)
    pairs = [{"user_id": rng.choice(users), "item_id": rng.choice(items)} for _ in range(100_000)]
    theirs = _single_commits(Store(url))
    with bench.server(url) as server:
        rate = load(
            server.port, [send("POST", "/ratings", p | {"rating": 3}) for p in pairs], seconds=5
        ).rate
        what, target = (
            f"`POST /ratings`, one each from 64 clients, {kind}",
            4 if kind == "SQLite" else 1,
        )
        yield Result(what, rate, RATE, "the bare driver", theirs, target)
        batch = [pair | {"rating": 4} for pair in pairs[-10_000:]]
        seconds = best_seconds(lambda: server.client.call("POST", "/ratings", batch))
        yield Result(f"`POST /ratings`, 10,000 at once, {kind}", 1000 * seconds, "ms")
        for name, sent in {
            "`POST /events`": [send("POST", "/events", p | {"type": "view"}) for p in pairs],
            "`POST /items`": [
                send("POST", "/items", {"item_id": p["item_id"], "title": p["user_id"]})
                for p in pairs
            ],
            "Deleting a rating": [
                send("DELETE", "/users/{user_id}/ratings/{item_id}".format(**p)) for p in pairs
            ],
            "Deleting events": [
                send("DELETE", "/users/{user_id}/events/{item_id}".format(**p)) for p in pairs
            ],
            "Deleting an item": [send("DELETE", f"/items/{item}") for item in items],
            "Erasing a user": [send("DELETE", f"/users/{user}") for user in users],
        }.items():
            yield Result(
                f"{name}, {kind}", load(server.port, sent, seconds=1, once=True).rate, RATE
            )


def _single_commits(store, count=3000):
    """Commits a second, as durable as ours, of one rating each into a copy of our table."""
    rng, status = random.Random(0), read_status(store)
    pairs = [
        (rng.randrange(status.user_count), rng.randrange(status.item_count)) for _ in range(count)
    ]
    bare = feedback.to_metadata(MetaData(), name="bare")
    with store.write() as connection:
        bare.create(connection)
        connection.execute(bare.insert().from_select(feedback.c.keys(), feedback.select()))
    upsert = (
        "INSERT INTO bare VALUES (?, 0, ?, 0, 3, 0) ON CONFLICT (user_key, kind, item_key, day) "
    )
    upsert = (upsert if store.file else upsert.replace("?", "%s")) + "DO UPDATE SET value = 3"
    with store.read() as connection:
        driver = connection.connection.driver_connection
        seconds = best_seconds(lambda: [driver.execute(upsert, pair) for pair in pairs], 1)
    store.close()
    return count / seconds


def other_routes(bench, kind):
    users, items = bench.ids("usual", 0), bench.ids("usual", 1)
    visits = [
        {"ratings": [{"item_id": i, "rating": 5} for i in items[n : n + 5]]} for n in range(500)
    ]
    routes = {
        "Lists by rating": lists_of(users, "?rank_by=rating"),
        "Lists with reasons": lists_of(users, "?explain=true"),
        "`POST /recommendations`": [send("POST", "/recommendations", visit) for visit in visits],
        "A user's ratings": [get(f"/users/{user}/ratings") for user in users],
        "A user's events": [get(f"/users/{user}/events") for user in users],
        "One item": [get(f"/items/{item}") for item in items],
        **{
            f"`GET {p}`": [get(p)]
            for p in ("/items?q=a", "/model", "/model/versions", "/metrics", "/ready", "/")
        },
    }
    with bench.server(bench.trained(kind)) as server:
        client = server.client
        load(server.port, lists_of(users))
        for name, sent in routes.items():
            yield Result(f"{name}, {kind}", load(server.port, sent, seconds=1).rate, RATE)
        seconds = best_seconds(lambda: client.get("/export/ratings").raise_for_status(), 1)
        yield Result(f"`GET /export/ratings`, {kind}", seconds, "s")
        seconds = best_seconds(lambda: _swap(client))
        yield Result(f"Pinning and releasing a version, {kind}", 1000 * seconds, "ms")
    with bench.server(bench.fresh(kind)) as server:
        seconds = best_seconds(lambda: _upload(server.client, bench.file("usual").read_bytes()), 1)
        yield Result(f"`POST /import/ratings`, {kind}", seconds, "s")


def _swap(client):
    versions = client.call("GET", "/model/versions")["versions"]
    if len(versions) == 1:
        client.train()
    client.call("PUT", "/model/pin", {"version": versions[-1]["version"]})
    client.call("DELETE", "/model/pin")


def _upload(client, content):
    client.post("/import/ratings", content=content).raise_for_status()


def latency_under_work(bench):
    url, lists = bench.fresh("SQLite"), lists_of(bench.ids("usual", 0))
    run("import", bench.file("usual"), url=url)
    run("train", url=url)
    rows = bench.file("tenth").read_bytes().splitlines(keepends=True)
    newcomers = rows[0] + b"new-" + b"new-".join(rows[1:])
    with bench.server(url, auto_train=False) as server:
        load(server.port, lists, seconds=30, once=True)
        full = load(server.port, lists).rate
        paced = {"seconds": 6, "connections": 32, "pause_ms": 1000 * 32 / (full / 2)}
        idle = load(server.port, lists, **paced)
        for name, work in {
            "training": server.client.train,
            "swapping models": lambda: (_swap(server.client), time.sleep(3)),
            "importing": lambda: _upload(server.client, newcomers),
        }.items():
            with _repeating(work):
                busy = load(server.port, lists, **paced)
            note = f"at {busy.rate / full:.0%} of the full rate"
            yield Result(
                f"p99 of lists while {name}", busy.p99_ms, "ms", "idle", idle.p99_ms, 1 / 3, note
            )


@contextmanager
def _repeating(work):
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        working.result()
