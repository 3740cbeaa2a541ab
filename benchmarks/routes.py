"""The routes and parameters that no other section times, on a catalogue with words and prices."""

import json
import random
from urllib.parse import quote

from benchmarks.load import RATE, get, lists_of, load, send
from benchmarks.result import Result, best_seconds
from benchmarks.serving import swap_models, upload

WORDS = [f"word{number}" for number in range(5000)]
PROMOTE = quote(json.dumps({"where": {"price": {"lt": 10}}, "share": 0.2}))
PARAMETERS = (
    "rank_by=relevance",
    "rank_by=rating",
    "rank_by=trending",
    "rank_by=newest",
    "explain=true",
    "seen=include",
    "diversity=0.5",
    "rotate=week-1",
    "properties=price",
)
PAGES = "/items?q=word12", "/tags?q=1", "/results", "/model", "/model/versions", "/metrics", "/"


def other_routes(bench, kind, size):
    """Lists exclude an unknown item, which keeps them from being remembered."""
    users, items = bench.ids(size, 0)[:5000], bench.ids(size, 1)
    visits = [
        {"ratings": [{"item_id": i, "rating": 5} for i in items[n : n + 5]]} for n in range(500)
    ]
    routes = {
        **{f"Lists, `{one}`": lists_of(users, f"?exclude=none&{one}") for one in PARAMETERS},
        "Lists, `promote`": lists_of(users, f"?promote={PROMOTE}"),
        "Similar items": [get(f"/items/{item}/similar?exclude=none") for item in items[:5000]],
        "Bought together": [get(f"/bought-together?item_id={item}") for item in items[:5000]],
        "`POST /recommendations`": [send("POST", "/recommendations", visit) for visit in visits],
        **{f"`GET {path}`": [get(path)] for path in PAGES},
    }
    where = f"{size}, {kind}"
    with (
        bench.copy_of(kind, size) as url,
        bench.server(url, auto_train=False, control_share=0.1) as server,
    ):
        client = server.client
        _describe(client, items)
        views = [{"user_id": user, "item_id": items[0], "type": "view"} for user in users]
        client.call("POST", "/events", views)
        load(server.port, lists_of(users, "?placement=home"), seconds=30, once=True)
        for name, sent in routes.items():
            rate = load(server.port, sent, seconds=1, connections=4).rate
            yield Result(f"{name}, {where}", rate, RATE)
        if size == "usual":
            seconds = best_seconds(lambda: client.get("/export/ratings").raise_for_status(), 1)
            yield Result(f"`GET /export/ratings`, {where}", seconds, "s")
            seconds = best_seconds(lambda: swap_models(client))
            yield Result(f"Pinning and releasing a version, {where}", 1000 * seconds, "ms")


def uploads(bench, kind):
    with bench.server(bench.fresh(kind)) as server:
        seconds = best_seconds(lambda: upload(server.client, bench.file("usual").read_bytes()), 1)
        yield Result(f"`POST /import/ratings`, {kind}", seconds, "s")


def _describe(client, items):
    rng = random.Random(0)
    updates = [
        {
            "item_id": item,
            "title": " ".join(rng.sample(WORDS, 4)),
            "tags": [f"tag{rng.randrange(200)}"],
            "properties": {"price": rng.randrange(1, 100)},
        }
        for item in items
    ]
    for start in range(0, len(updates), 10_000):
        client.call("POST", "/items", updates[start : start + 10_000])
