"""The longest wait for a list while a shop with a large, finely tagged catalogue changes."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.result import Result
from tests.servers import Client

ITEMS, USERS, EVENTS = 200_000, 2000, 40_000
LIMIT_MS = 250


def stalls(bench, kind):
    rng = random.Random(0)
    catalogue = "item_id,title,tags\n" + "".join(
        f"{n},Item {n},category-{rng.randrange(200)}|brand-{rng.randrange(3000)}|"
        f"colour-{rng.randrange(20)}\n"
        for n in range(ITEMS)
    )

    def view():
        item = int(ITEMS * rng.random() ** 4)
        return {"user_id": rng.randrange(USERS), "item_id": item, "type": "view"}

    def stock_change():
        return {"item_id": rng.randrange(ITEMS), "available": rng.random() < 0.5}

    with bench.server(bench.fresh(kind), auto_train=False) as server:
        client = server.client

        def longest_wait(name, work, write=None):
            seconds = _longest_wait(server.port, work, write)
            return Result(
                f"Longest list {name}, {kind}", 1000 * seconds, "ms", "limit", LIMIT_MS, 1
            )

        def import_items():
            client.post("/import/items", content=catalogue).raise_for_status()

        def swap_twice():
            client.call("PUT", "/model/pin", {"version": 1})
            client.call("DELETE", "/model/pin")

        yield longest_wait("while importing items", import_items)
        for _ in range(0, EVENTS, 10_000):
            client.call("POST", "/events", [view() for _ in range(10_000)])
        yield longest_wait("after each write, untrained", lambda: time.sleep(5), ("/events", view))
        client.train()
        client.train()
        yield longest_wait("in swaps, with stock changes", swap_twice, ("/items", stock_change))
        catalogue = catalogue.replace("colour", "shade")
        yield longest_wait("while retagging every item", import_items)


def _longest_wait(port, work, write):
    """Asks for lists one after another until just after `work` ends, each after a write if any."""
    ended = threading.Event()

    def ask():
        waits = []
        with Client(port) as client:
            while not ended.is_set():
                if write:
                    client.call("POST", write[0], write[1]())
                began = time.perf_counter()
                client.listed(len(waits) % USERS)
                waits.append(time.perf_counter() - began)
                time.sleep(0.005)
        return max(waits)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            work()
            time.sleep(1)
        finally:
            ended.set()
        return asking.result()
