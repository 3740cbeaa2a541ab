import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil
import pytest

from tests.servers import Client

SECONDS = 600
USERS, ITEMS = 100, 40


def size(store):
    if store.file:
        return store.file.path.stat().st_size
    with store.read() as connection:
        return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()


def test_memory_and_the_database_stay_flat_under_mixed_load(long, launch, database_url, store):
    """The load rewrites a fixed set of pairs, so after the first minutes the data does not grow."""
    if not long:
        pytest.skip("takes ten minutes; run it with --long")
    server = launch("serve", database_url=database_url)
    server.ready()
    end = time.monotonic() + SECONDS

    def load(seed):
        rng = random.Random(seed)
        with Client(server.port) as client:
            while time.monotonic() < end:
                user, item = rng.randrange(USERS), rng.randrange(ITEMS)
                client.rate(
                    user, **{str(rng.randrange(ITEMS)): rng.randint(1, 5) for _ in range(4)}
                )
                client.call("POST", "/events", {"user_id": user, "item_id": item, "type": "view"})
                client.call("POST", "/items", {"item_id": item, "tags": [str(rng.randrange(9))]})
                client.listed(user, explain=True, tag=str(rng.randrange(9)))
                client.predict(user, item)
                client.call("GET", f"/items/{item}/similar")
                time.sleep(0.03)

    samples = []
    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load, seed) for seed in range(3)]
        while time.monotonic() < end:
            samples.append((psutil.Process(server.process.pid).memory_info().rss, size(store)))
            time.sleep(5)
            if len(samples) % 5 == 0:
                server.client.call("POST", "/model/train")
        for running in loads:
            running.result()
    sixth = len(samples) // 6
    middle, last = (
        [median(column) / 2**20 for column in zip(*part, strict=True)]
        for part in (samples[3 * sixth : 4 * sixth], samples[-sixth:])
    )
    version = server.client.model()["version"]
    print(
        f"MiB of memory and database: {middle} in the middle, {last} at the end; version {version}"
    )
    assert version > 10
    assert last[0] < middle[0] * 1.05
    assert last[1] < middle[1] * 1.25
