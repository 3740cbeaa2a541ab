"""Traffic as sites send it: users who act and then ask, and users whom no cache has seen."""

import random
from itertools import chain

from benchmarks.load import CONNECTIONS, RATE, get, in_turns, lists_of, load, send
from benchmarks.peer import peer_server
from benchmarks.result import Result

SITES = {"usual": "the usual data", "feed": "the feed", "large": "large"}
VISITS = 20_000


def click_then_list(bench, size):
    """A user's list is asked for one round of the connections after their click was sent."""
    rng = random.Random(0)
    users = rng.choices(bench.ids(size, 0), k=VISITS)
    items = rng.choices(bench.sampled_items(size), k=VISITS)
    clicks = [
        send("POST", "/events", {"user_id": user, "item_id": item, "type": "click"})
        for user, item in zip(users, items, strict=True)
    ]
    return [*chain(*zip(clicks[CONNECTIONS:], lists_of(users), strict=False))]


def live(bench, kind, size):
    sent, where = click_then_list(bench, size), f"{SITES[size]}, {kind}"
    with bench.copy_of(kind, size) as url, peer_server(bench, size, kind) as peer:
        yield _uncached(bench, url, peer, size, where)
        with bench.server(url, auto_train=False) as server:
            bare, theirs, ours = in_turns(
                (peer, [get("/ready")]), (peer, sent), (server.port, sent)
            )
    what, is_aimed_at = f"Click, then list, on {where}", kind == "SQLite"
    yield Result(what, ours, RATE, "a bare route", bare, 0.33 if is_aimed_at else None)
    yield Result(what, ours, RATE, "implicit", theirs, 3 if is_aimed_at else None)


def _uncached(bench, url, peer, size, where):
    """Each round has a new server, which sees every user at most once."""
    lists, rounds = lists_of(bench.ids(size, 0)[:VISITS]), []
    for _ in range(3):
        with bench.server(url, auto_train=False) as server:
            ours = load(server.port, lists, once=True).rate
        rounds.append((ours, load(peer, lists, once=True).rate))
    ours, theirs = sorted(rounds, key=lambda rates: rates[0] / rates[1])[1]
    target = {"usual": 2, "large": 5}.get(size) if url.startswith("sqlite") else None
    return Result(f"Lists, no user cached, on {where}", ours, RATE, "implicit", theirs, target)


def differing_queries(bench):
    """Each excludes an item of its own, so no parsed query and no list is used twice."""
    rng = random.Random(0)
    users, items = bench.ids("usual", 0)[:1000], bench.ids("usual", 1)

    def lists(query):
        return [get(f"/users/{rng.choice(users)}/recommendations?{query()}") for _ in range(VISITS)]

    with bench.server(bench.trained("SQLite"), auto_train=False) as server:
        load(server.port, lists_of(users), once=True)
        same, differing = in_turns(
            (server.port, lists(lambda: f"n=10&exclude={items[0]}")),
            (server.port, lists(lambda: f"n={rng.randint(8, 12)}&exclude={rng.choice(items)}")),
        )
    yield Result("Lists whose queries all differ", differing, RATE, "one query", same)


def two_workers(bench, kind):
    sent = click_then_list(bench, "usual")
    with (
        bench.copy_of(kind, "usual") as url,
        bench.server(url, auto_train=False) as one,
        bench.server(url, "--workers", 2, auto_train=False) as two,
    ):
        load(two.port, sent)  # the first worker may be ready before the second
        rates = in_turns((one.port, sent), (two.port, sent))
    yield Result(f"Click, then list, with two workers, {kind}", rates[1], RATE, "one", rates[0])
