"""The commands of docs/operations.md, beside a running server."""

import sqlite3
import subprocess
from contextlib import closing


def assert_restored(original, restored):
    assert restored.model()["data"] == original.model()["data"]
    assert restored.predict("u", "i") == original.predict("u", "i")
    assert restored.rate("v", j=2)["stored"] == 1


def trained(client):
    client.rate("u", i=4)
    client.train()
    return client


def test_sqlite(serve, tmp_path):
    client = trained(serve())
    with closing(sqlite3.connect(tmp_path / "predilect.db")) as connection:
        connection.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
    assert_restored(client, serve(f"sqlite:///{tmp_path}/backup.db"))
    with closing(sqlite3.connect(tmp_path / "backup.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_postgres(serve, postgres, tmp_path):
    url, copy, dump = postgres.new_database(), postgres.new_database(), tmp_path / "backup.dump"
    client = trained(serve(url))
    subprocess.run([postgres.binaries / "pg_dump", "-Fc", "-f", dump, url], check=True)
    subprocess.run([postgres.binaries / "pg_restore", "--no-owner", "-d", copy, dump], check=True)
    assert_restored(client, serve(copy))
