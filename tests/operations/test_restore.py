"""The database goes back in time, or disappears, under a running server."""

import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from app.data.batch import Batch, FeedbackRow
from app.data.errors import Unavailable
from app.data.feedback import Kind
from app.store.feedback import write_feedback
from tests.postgres import Cluster, execute
from tests.servers import eventually

RATING = {"user_id": "u", "item_id": "i", "rating": 3}


class Failover:
    """To a base backup, which lacks the latest commits."""

    def __init__(self, cluster):
        self.cluster, self.url = cluster, cluster.new_database()

    def back_up(self):
        command = [self.cluster.binaries / "pg_basebackup", "-d", self.url, "-D", "backup"]
        options = {"cwd": self.cluster.folder, "user": self.cluster.user, "check": True}
        subprocess.run([*command, "--checkpoint=fast", "--no-sync"], **options)

    def restore(self):
        self.cluster.stop()
        shutil.rmtree(self.cluster.folder / "data")
        (self.cluster.folder / "backup").rename(self.cluster.folder / "data")
        self.cluster.start()


class SqliteRestore:
    def __init__(self, folder, how):
        self.path, self.backup, self.how = folder / "predilect.db", folder / "backup.db", how
        self.url = f"sqlite:///{self.path}"

    def back_up(self):
        execute(self.url, f"VACUUM INTO '{self.backup}'")

    def restore(self):
        if self.how == "through SQLite":
            backup, live = sqlite3.connect(self.backup), sqlite3.connect(self.path)
            with closing(backup), closing(live):
                backup.backup(live)
            return
        if self.how == "deleting first":
            for path in self.path.parent.glob("predilect.db*"):
                path.unlink()
        self.backup.replace(self.path)


@pytest.fixture(params=["Postgres", "through SQLite", "deleting first"])
def database(request, stack, tmp_path):
    if request.param == "Postgres":
        request.getfixturevalue("postgres")  # skips where it is not installed
        return Failover(stack.enter_context(Cluster()))
    return SqliteRestore(tmp_path, request.param)


def titles(client, user):
    reply = client.call("GET", f"/users/{user}/recommendations")
    return {entry["item_id"]: entry["title"] for entry in reply["items"]}


def test_lost_writes_leave_no_trace_though_their_numbers_are_used_again(launch, database):
    server = launch("serve", database_url=database.url, auto_train=False)
    client = server.ready()
    client.rate("other", kept=3)
    database.back_up()
    client.call("POST", "/items", {"item_id": "lost", "title": "Lost"})
    client.rate("u", kept=5)
    client.train()
    assert titles(client, "u") == {"lost": "Lost"}

    with server.suspended():  # so that it never sees the revisions fall
        database.restore()
        with launch("serve", database_url=database.url, auto_train=False) as replica:
            replica.ready().call("POST", "/items", {"item_id": "new", "title": "New"})
            replica.client.rate("u", new=1)
            assert replica.client.train()["version"] == 1
            expected = replica.client.predict("x", "new")

    eventually(client.is_ready)
    assert titles(client, "stranger") == {"kept": None, "new": "New"}
    assert titles(client, "u") == {"kept": None}
    assert client.predict("x", "new") == expected


def test_a_lost_version_gives_way_to_another_of_its_number(launch, tmp_path):
    database = SqliteRestore(tmp_path, "through SQLite")
    server = launch("serve", auto_train=False)
    client = server.ready()
    client.rate("u", i=5)
    database.back_up()
    client.train()
    with server.suspended():
        database.restore()
        with launch("serve", auto_train=False) as replica:
            replica.ready().rate("u", i=1)
            assert replica.client.train()["version"] == 1
    eventually(lambda: client.predict("x", "i")["predicted_rating"] == 1, 10)


def test_a_file_moved_over_the_database_is_not_mixed_with_the_old_log(launch, tmp_path):
    database = SqliteRestore(tmp_path, "moving over")
    client = launch("serve", auto_train=False).ready()
    client.rate("u", kept=3)
    database.back_up()
    client.rate("u", lost=3)
    database.restore()
    client.rate("u", new=3)
    assert titles(client, "stranger") == {"kept": None, "new": None}
    assert execute(database.url, "SELECT id FROM items ORDER BY key") == [("kept",), ("new",)]


def test_an_import_does_not_use_the_keys_of_lost_items(store):
    write_feedback(store, Batch.of([FeedbackRow("u", "new", Kind.VIEW, 0, 0)]))
    with pytest.raises(Unavailable, match="replaced"):
        write_feedback(store, Batch.of([FeedbackRow("v", "lost", Kind.VIEW, 0, 0)]), {"lost": 0})


@pytest.mark.parametrize("pattern", ["predilect.db*", "predilect.db", "predilect.db-wal"])
def test_writes_to_a_deleted_file_are_refused(launch, tmp_path, pattern):
    client = launch("serve", auto_train=False).ready()
    client.rate("u", i=4)
    for path in tmp_path.glob(pattern):
        path.unlink()
    refusal = client.post("/ratings", json=RATING)
    assert (refusal.status_code, "was deleted" in refusal.json()["detail"]) == (503, True)
    eventually(lambda: not client.is_ready())
    assert client.predict("u", "i")["degraded"]
    assert not list(tmp_path.glob(pattern))


def test_only_their_owner_can_read_the_files(serve, tmp_path):
    serve().rate("u", i=4)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert {"predilect.db", "predilect.db-wal"} <= modes.keys()
    assert {*modes.values()} == {0o600}
