import itertools
import os
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from app.store import tables, versions
from app.store.histories import read_training_data
from app.store.lease import read_status
from tests.postgres import Cluster
from tests.servers import Client, eventually, trainers

RATING = {"user_id": "u", "item_id": "new", "rating": 3}


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_sigkill_loses_no_acknowledged_write(launch, serve, database_url, store, tmp_path, long):
    rng, numbers, acknowledged = random.Random(0), itertools.count(), []
    file = tmp_path / "ratings.csv"
    file.write_text(
        "user_id,item_id,rating\n" + "".join(f"f{n // 50},{n % 97},4\n" for n in range(60_000))
    )

    def keep_writing(port):
        with Client(port) as client, suppress(httpx.TransportError):
            while True:
                user = f"user-{next(numbers)}"
                client.rate(user, a=1, b=2, c=3)
                acknowledged.append(user)
                client.call("POST", "/model/train")

    for _ in range(50 if long else 2):
        with launch("serve", database_url=database_url) as server, ThreadPoolExecutor(3) as pool:
            server.ready()
            importing = launch("import", file, database_url=database_url)
            writers = [pool.submit(keep_writing, server.port) for _ in range(3)]
            time.sleep(rng.uniform(0.2, 4 if long else 2))
            children = psutil.Process(server.process.pid).children()
            server.stop(signal.SIGKILL)
            importing.stop(signal.SIGKILL)
            for writer in writers:
                writer.result()
            eventually(lambda children=children: all(map(is_gone, children)), 20)
        for kept in versions.list_versions(store):
            versions.load(store, kept.version)
        with store.write() as connection:  # spares the wait for the dead trainer's lease
            connection.execute(tables.training.update().values(lease_until=0))

    client = serve(database_url)
    assert acknowledged
    with store.read() as connection:
        counts = dict(
            connection.exec_driver_sql(
                "SELECT id, count(*) FROM feedback JOIN user_ids ON key = user_key GROUP BY id"
            ).all()
        )
    assert [user for user in acknowledged if counts.get(user) != 3] == []
    assert {count for user, count in counts.items() if user.startswith("user")} == {3}
    assert len(read_training_data(store)) == read_status(store).rows
    assert client.train()["served"]


def test_sigterm_finishes_requests_and_releases_the_lease(launch, database_url, store):
    server = launch("serve", database_url=database_url)
    server.ready().rate("u", i=3)
    [trainer] = eventually(lambda: trainers(server))
    trainer.suspend()
    body = b'{"user_id": "u", "item_id": "late", "rating": 3}'
    head = "POST /ratings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as slow:
        slow.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert b"100 Continue" in slow.recv(100)
        server.process.terminate()
        eventually(lambda: not server.client.is_ready())
        slow.sendall(body)
        assert b"200 OK" in slow.recv(100)
    server.process.wait(30)
    status = read_status(store)
    assert (status.rating_count, status.lease_until, is_gone(trainer)) == (2, 0, True)


@contextmanager
def stopped(cluster):
    cluster.stop()
    yield
    cluster.start()


@contextmanager
def hung(cluster):
    postmaster = psutil.Process(cluster.pid)
    postmaster.suspend()
    everyone = [postmaster, *postmaster.children()]
    try:
        for process in everyone:
            with suppress(psutil.NoSuchProcess):  # a backend may have just ended
                process.suspend()
        yield
    finally:
        for process in everyone:
            with suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.mark.parametrize("outage", [stopped, hung])
def test_postgres_fails_and_comes_back(serve, postgres, stack, outage):
    cluster = stack.enter_context(Cluster())
    url = cluster.new_database()
    client = serve(url, model="bias-svd")
    for user in ("space-fan-1", "crime-fan-1", "erased-fan-1"):
        client.rate(user, **{user.replace("-fan", ""): 5, "hit": 4})
    client.train()
    assert client.listed("erased-fan-1") != client.listed("stranger")
    client.call("DELETE", "/users/erased-fan-1")
    for _ in range(2):  # the server forgets the erased user, and has finished doing so
        client.model()
    personal, popular = client.listed("space-fan-1"), client.listed("stranger")
    with outage(cluster):
        refusal = client.post("/ratings", json=RATING, timeout=10)
        assert (refusal.status_code, "retry-after" in refusal.headers) == (503, True)
        assert (client.listed("space-fan-1"), client.listed("crime-fan-1")) == (personal, popular)
        assert client.listed("erased-fan-1") == popular != personal
        assert client.predict("space-fan-1", "space-1")["degraded"]
        assert client.call("GET", "/items/space-1/similar")["degraded"]
        eventually(lambda: not client.is_ready())
        assert client.get("/health").is_success
        assert client.get("/metrics").is_success
    eventually(client.is_ready)
    client.call("POST", "/ratings", RATING)
    assert not client.predict("u", "new")["degraded"]
    assert client.train()["served"]


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's process limits")
def test_a_full_disk_refuses_writes_and_keeps_serving(launch, demo_url):
    server = launch("serve", database_url=demo_url, auto_train=False)
    client = server.ready()
    process = psutil.Process(server.process.pid)
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (4096, unlimited[1]))
    refusal = client.post("/ratings", json=RATING)
    assert (refusal.status_code, "disk" in refusal.json()["detail"]) == (503, True)
    prediction = client.predict("space-fan-1", "space-1")
    assert (prediction["basis"], prediction["degraded"]) == ("personal", False)
    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    assert client.call("POST", "/ratings", RATING)["stored"] == 1


def test_a_trainer_killed_for_memory_leaves_the_old_model(launch, demo_url):
    server = launch("serve", database_url=demo_url, auto_train=False, model="bias-svd")
    client = server.ready()
    client.call("POST", "/model/train")
    os.kill(eventually(lambda: trainers(server))[0].pid, signal.SIGKILL)
    assert "memory" in eventually(lambda: client.model()["last_error"])
    assert client.predict("space-fan-1", "space-1")["model_version"] == 1
    assert "predilect_training_failures_total 1" in client.get("/metrics").text
    assert client.train()["version"] == 2
