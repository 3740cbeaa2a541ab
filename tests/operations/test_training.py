"""Training on machines that restart, pause, or have a damaged cache."""

import os
import shutil
import signal
import time

import pytest

from app.kernels.jit import CACHE_FOLDER
from tests.postgres import execute
from tests.servers import eventually, trainers


def test_the_new_model_wins_a_rolling_restart_though_an_old_server_trains_last(serve):
    old = serve(model="funk-svd", auto_train=True)
    new = serve(model="bias-svd", auto_train=True)
    old.rate("u", i=4)
    eventually(lambda: (new.model()["active"] or {}).get("model") == "bias-svd")
    old.train()  # it notices its own request first, and so takes the run
    eventually(lambda: new.model()["active"]["model"] == "bias-svd", 30)


def test_a_server_that_dies_with_its_trainer_records_it_and_rests(launch, sqlite_url):
    dying = launch("serve")
    dying.ready().rate("u", i=3)
    eventually(lambda: trainers(dying))
    os.killpg(dying.process.pid, signal.SIGKILL)
    execute(sqlite_url, "UPDATE training SET lease_until = 1")  # spares the wait

    client = launch("serve").ready()
    assert "memory" in eventually(lambda: client.model()["last_error"], 20)
    assert "predilect_training_failures_total 1" in client.get("/metrics").text
    [(rest_until,)] = execute(sqlite_url, "SELECT rest_until FROM training")
    assert rest_until / 1000 > time.time() + 5


def test_a_pause_during_training_does_not_lengthen_the_rest(launch, sqlite_url):
    server = launch("serve", auto_train=False)
    client = server.ready()
    client.rate("u", i=3)
    client.call("POST", "/model/train")
    began = time.monotonic()
    [trainer] = eventually(lambda: trainers(server))
    eventually(lambda: trainer.num_threads() > 3)
    with server.suspended():
        time.sleep(pause := 3)
    client.wait_for_version(1)
    [(duration,)] = execute(sqlite_url, "SELECT last_duration FROM training")
    assert duration / 1000 < time.monotonic() - began - pause + 0.5


def test_a_rest_ends_when_the_clock_is_set_back(serve, sqlite_url):
    client = serve(auto_train=True)
    client.rate("u", i=3)
    client.wait_for_version(1)
    hour_ahead = ", ".join(f"{name} = {name} + 3600000" for name in ("rest_from", "rest_until"))
    execute(sqlite_url, f"UPDATE training SET {hour_ahead}")
    client.rate("u", i=4)
    client.wait_for_version(2)


def truncate(content):
    return content[: len(content) // 2]


def zero_the_middle(content):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", truncate), ("nbc", truncate), ("nbc", zero_the_middle)]
)
def test_a_damaged_kernel_cache_mends_itself(demo, launch, tmp_path, monkeypatch, suffix, damage):
    warm = CACHE_FOLDER
    shutil.copytree(warm, tmp_path / "cache" / warm.name)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    damaged = {path: damage(path.read_bytes()) for path in tmp_path.rglob(f"*._score-*.{suffix}")}
    for path, content in damaged.items():
        path.write_bytes(content)
    server = launch("serve", auto_train=False)
    eventually(server.client.is_ready, 30)
    server.client.rate("u", i=3)
    assert server.client.predict("u", "i")["predicted_rating"] == 3
    assert any(path.read_bytes() != content for path, content in damaged.items())


_NOTE_IMPORTS = """
import os, sys, threading

def note(event, arguments):
    if event == "import" and arguments[0].startswith("scipy"):
        with open(f"threads-{os.getpid()}", "a") as file:
            print(threading.current_thread().name, file=file)

sys.addaudithook(note)
"""


def test_one_thread_of_each_process_imports_scipy(launch, tmp_path, monkeypatch, demo_url):
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(_NOTE_IMPORTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hook"))
    launch("serve", database_url=demo_url).ready().train()
    threads = [{*path.read_text().splitlines()} for path in tmp_path.glob("threads-*")]
    # The server's main thread is done with its imports before it starts any other.
    assert sorted(len(names - {"MainThread"}) for names in threads) == [0, 1]
