import itertools
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from app.store.lease import read_status
from tests.servers import Client, eventually, trainers

WRITERS = 6
ALONE = {"Connection": "close"}  # a new connection for each request, so any worker may get it


@pytest.fixture(params=["two workers on SQLite", "two replicas on Postgres"])
def servers(request, launch):
    if "SQLite" in request.param:
        servers = [launch("serve", "--workers", 2)]
        eventually(lambda: servers[0].log.count("Ready") == 2)
        return servers * 2
    url = request.getfixturevalue("postgres").new_database()
    servers = [launch("serve", database_url=url) for _ in range(2)]
    for server in servers:
        server.ready()
    assert sum("Created" in server.log for server in servers) == 1
    return servers


def test_a_write_counts_on_the_next_read_from_any_process(servers, long):
    pairs = 10_000 if long else 300
    finished = threading.Event()

    def write_then_read(writer):
        with Client(servers[0].port) as first, Client(servers[1].port) as second:
            first.headers.update(ALONE)
            second.headers.update(ALONE)
            user, other, rated = f"user-{writer}", f"other-{writer}", []
            for step in range(-(-pairs // WRITERS)):
                one, another = (first, second) if step % 2 else (second, first)
                item = f"{writer}-{step}"
                if step % 10 == 9:
                    one.call("DELETE", f"/users/{user}")
                    assert not another.call("GET", f"/users/{user}/recommendations")["user_known"]
                    rated.clear()
                one.rate(other, **{item: 3, f"{item}-unrated": 3})
                one.rate(user, **{item: 1 + step % 5})
                rated.append(item)
                candidates = [f"{writer}-{n}" for n in range(max(step - 12, 0), step + 1)]
                candidates.append(f"{item}-unrated")
                visit = {"user_id": user, "candidates": candidates, "n": 20}
                reply = another.call("POST", "/recommendations", visit)
                assert {entry["item_id"] for entry in reply["items"]} == {*candidates} - {*rated}
                assert not reply["degraded"]

    def keep_training():
        with Client(servers[0].port) as client:
            client.rate("u", i=3)
            while client.train() and not finished.is_set():
                pass

    with ThreadPoolExecutor(WRITERS + 1) as pool:
        training = pool.submit(keep_training)
        try:
            list(pool.map(write_then_read, range(WRITERS)))
        finally:
            finished.set()
        training.result()
    assert not [server.log for server in servers if "ERROR" in server.log]

    text = servers[0].client.get("/metrics").text
    counted = re.search(
        r'seconds_count{method="POST",route="/recommendations",status="200"} (\S+)', text
    )
    assert float(counted[1]) >= (pairs if servers[0] is servers[1] else pairs / 2)
    assert "predilect_model_age_seconds" in text


def test_one_trains_at_a_time_and_another_takes_over(launch, postgres):
    url = postgres.new_database()
    servers = [launch("serve", database_url=url) for _ in range(2)]
    servers[1].ready()
    servers[0].ready().rate("u", i=3)
    [trainer] = eventually(lambda: [*itertools.chain(*map(trainers, servers))])
    trainer.suspend()
    servers.sort(key=lambda server: server.process.pid != trainer.ppid())
    dying, survivor = servers
    survivor.client.call("POST", "/model/train")
    eventually(lambda: survivor.client.model()["training"]["stage"] == "starting")
    assert not trainers(survivor)
    dying.stop(signal.SIGKILL)
    trainer.resume()
    eventually(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE, 10)
    eventually(lambda: "Trained version 1" in survivor.log)


def test_a_worker_does_all_the_training_while_it_lives(launch, database_url, store):
    worker = launch("worker", database_url=database_url)
    server = launch("serve", database_url=database_url, auto_train=False)
    eventually(lambda: read_status(store).worker_until)
    server.ready().rate("u", i=3)
    server.client.wait_for_version(1)
    assert server.client.train()["version"] == 2
    eventually(lambda: "Trained version 2" in worker.log)
    assert worker.stop() == 0
    assert "Trained" not in server.log
    assert server.client.train()["version"] == 3
