"""Filters on properties, changes of price and stock, and the export of lists, on 100,000 items."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from urllib.parse import quote

import numpy as np
import scipy.sparse as sp

from benchmarks.bench import run
from benchmarks.load import RATE, from_anywhere, get, in_turns, lists_of, load, send
from benchmarks.peer_server import fitted_implicit
from benchmarks.result import Result

BRANDS = 40
USERS_PER_BATCH = 10_000  # smaller batches were slower for implicit


def _with_properties(client, items):
    rng = random.Random(0)
    for start in range(0, len(items), 10_000):
        updates = [
            {"item_id": item, "properties": {"brand": f"b{rng.randrange(BRANDS)}", **_offer(rng)}}
            for item in items[start : start + 10_000]
        ]
        client.call("POST", "/items", updates)


def _offer(rng):
    return {"price": round(rng.uniform(1, 100), 2), "in_stock": rng.random() < 0.9}


def _new_where(rng, brand_count, price_range):
    lowest = rng.uniform(1, 100 - price_range)
    where = {
        "price": {"gte": lowest, "lt": lowest + price_range},
        "brand": [f"b{brand}" for brand in rng.sample(range(BRANDS), brand_count)],
        "in_stock": True,
    }
    return quote(json.dumps(where))


def filters(bench, kind):
    """So many users take turns that no list is remembered."""
    users, items, rng = bench.ids("large", 0)[:100_000], bench.ids("large", 1), random.Random(1)
    with bench.server(bench.trained(kind, "large"), auto_train=False) as server:
        _with_properties(server.client, items)
        sent = {"unfiltered": lists_of(users)}
        for share, size in {"0.7%": (2, 15), "5%": (8, 28), "36%": (20, 80)}.items():
            sent[f"Lists under a new `where` that {share} pass"] = [
                get(f"/users/{user}/recommendations?where={_new_where(rng, *size)}")
                for user in rng.sample(users, 30_000)
            ]
        plain, *rates = in_turns(*((server.port, requests) for requests in sent.values()), rounds=3)
        for name, rate in zip([*sent][1:], rates, strict=True):
            yield Result(f"{name}, {kind}", rate, RATE, "unfiltered", plain, 1 / 1.5)
        yield from _while_prices_change(server.port, sent["unfiltered"], plain, items, kind)


def _while_prices_change(port, lists, full_rate, items, kind):
    rng = random.Random(2)
    paced = {"seconds": 5, "connections": 16, "pause_ms": 1000 * 16 / (full_rate / 4)}

    def p99_beside(per_request):
        def updates():
            return [
                {"item_id": rng.choice(items), "properties": _offer(rng)}
                for _ in range(per_request)
            ]

        writes = [send("POST", "/items", updates()) for _ in range(5000 // per_request)]
        clients = max(100 // per_request, 1)
        with ThreadPoolExecutor(1) as thread:
            pace = {"connections": clients, "pause_ms": 0.9 * clients * per_request * 2}
            writing = thread.submit(load, port, writes, seconds=5, **pace)
            return load(
                port, from_anywhere(lists), **paced
            ).p99_ms, writing.result().rate * per_request

    for per_request in (1, 50):
        rounds = [
            (load(port, from_anywhere(lists), **paced).p99_ms, *p99_beside(per_request))
            for _ in range(3)
        ]
        idle, busy, changes = map(median, zip(*rounds, strict=True))
        what = f"p99 of lists while prices change, {per_request} to a request, {kind}"
        yield Result(what, busy, "ms", "idle", idle, 1 / 2, f"{changes:.0f} changes a second")


def list_export(bench):
    """Ours is the whole command. implicit is timed from histories in memory to arrays of keys."""
    url, data = bench.trained("SQLite", "large"), bench.data("large")
    ours = run("export", bench.scratch / "lists.csv", "--kind", "recommendations", url=url)
    matrix = sp.csr_matrix((data.values, (data.users, data.items)))
    model = fitted_implicit(matrix, iterations=1)
    model.num_threads = 0  # all cores
    start = time.perf_counter()
    for users in np.array_split(np.arange(data.user_count), data.user_count // USERS_PER_BATCH):
        model.recommend(users, matrix[users], 10, recalculate_user=True)
    theirs = time.perf_counter() - start
    note = f"{ours.megabytes:.0f} MB in the largest process"
    yield Result(
        "Exporting every user's list on large", ours.seconds, "s", "implicit", theirs, 2, note
    )


def lists_during_an_export(bench):
    lists = lists_of(bench.ids("large", 0)[:100_000])
    with bench.server(bench.trained("SQLite", "large"), auto_train=False) as server:
        pause_ms = 1000 * 16 / (load(server.port, lists).rate / 4)

        def p99():
            paced = {"seconds": 3, "connections": 16, "pause_ms": pause_ms}
            return median(load(server.port, from_anywhere(lists), **paced).p99_ms for _ in range(3))

        idle = p99()
        with server.client.stream("GET", "/export/recommendations"):
            yield Result("p99 of lists during that export", p99(), "ms", "idle", idle, 1 / 2)
