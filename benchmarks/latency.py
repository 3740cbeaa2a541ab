"""The slowest hundredth of lists, at half the full rate, while the server does other work."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

from benchmarks.load import from_anywhere, lists_of, load
from benchmarks.result import Result
from benchmarks.serving import swap_models, upload

CONNECTIONS = 32


def latency_under_work(bench):
    """Each list is made anew, as on a live site."""
    users = bench.ids("usual", 0)
    lists = lists_of(users, "?exclude=none")
    rows = bench.file("tenth").read_bytes().splitlines(keepends=True)
    newcomers = rows[0] + b"new-" + b"new-".join(rows[1:])
    with bench.copy_of("SQLite", "usual") as url, bench.server(url, auto_train=False) as server:
        client = server.client
        load(server.port, lists, seconds=30, once=True)
        pause_ms = 1000 * CONNECTIONS / (load(server.port, lists).rate / 2)

        def p99():
            paced = {"seconds": 3, "connections": CONNECTIONS, "pause_ms": pause_ms}
            return median(load(server.port, from_anywhere(lists), **paced).p99_ms for _ in range(3))

        def erase():
            client.call("DELETE", f"/users/{users.pop()}")

        for name, (work, rest_seconds) in {
            "training": (client.train, 0),
            "swapping models": (lambda: swap_models(client), 2),
            "erasing a user each second": (erase, 1),
            "importing": (lambda: upload(client, newcomers), 0),
        }.items():
            idle = p99()
            with _repeating(work, rest_seconds):
                busy = p99()
            yield Result(f"p99 of lists while {name}", busy, "ms", "idle", idle, 1 / 3)


@contextmanager
def _repeating(work, rest_seconds):
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            work()
            time.sleep(rest_seconds)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        working.result()
