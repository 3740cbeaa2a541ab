"""Writing and deleting, on a server with automatic retraining off."""

import random

from sqlalchemy import MetaData

from app.store.database import Store
from app.store.lease import read_status
from app.store.tables import feedback
from benchmarks.load import RATE, load, send
from benchmarks.result import Result, best_seconds


def writes(bench, kind):
    users, items, rng = bench.ids("usual", 0), bench.ids("usual", 1), random.Random(0)
    pairs = [{"user_id": rng.choice(users), "item_id": rng.choice(items)} for _ in range(30_000)]
    with bench.copy_of(kind, "usual") as url, bench.server(url, auto_train=False) as server:

        def rate(sent):
            return load(server.port, sent, seconds=2, once=True).rate

        writing = rate(send("POST", "/ratings", pair | {"rating": 3}) for pair in pairs)
        what = f"`POST /ratings`, one each from 64 clients, {kind}"
        yield Result(what, writing, RATE, "the bare driver", _single_commits(Store(url)))

        batch = [pair | {"rating": 4} for pair in pairs[:10_000]]
        seconds = best_seconds(lambda: server.client.call("POST", "/ratings", batch))
        yield Result(f"`POST /ratings`, 10,000 at once, {kind}", 1000 * seconds, "ms")

        events = [pair | {"type": "view"} for pair in pairs[:10_000]]
        titles = [{"item_id": pair["item_id"], "title": pair["user_id"]} for pair in pairs]
        for path, bodies in {"/events": events, "/items": titles}.items():
            sent = (send("POST", path, body) for body in bodies)
            yield Result(f"`POST {path}`, {kind}", rate(sent), RATE)
        server.client.call("POST", "/events", events)

        # Every request finds something to delete.
        for name, paths in {
            "Deleting a rating": ["/users/{user_id}/ratings/{item_id}".format(**p) for p in batch],
            "Deleting events": ["/users/{user_id}/events/{item_id}".format(**p) for p in events],
            "Deleting an item": [f"/items/{item}" for item in items],
            "Erasing a user": [f"/users/{user}" for user in users[::2]],
        }.items():
            deleting = rate(send("DELETE", path) for path in paths)
            yield Result(f"{name}, {kind}", deleting, RATE, "writes", writing, 0.5)

        visits = [event | {"user_id": f"guest-{n // 5}"} for n, event in enumerate(events)]
        server.client.call("POST", "/events", visits)
        logins = enumerate(users[1::2][: len(visits) // 5])
        sent = (send("POST", f"/users/{user}/merge", {"from": f"guest-{n}"}) for n, user in logins)
        yield Result(f"Merging a visit of five events, {kind}", rate(sent), RATE)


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
