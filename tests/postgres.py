"""A throw-away Postgres cluster, made from the installed binaries."""

import itertools
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg

PASSWORD = "pass@word-4711"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_binaries():
    """The folder that holds `initdb`, or None."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which("initdb", path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found and Path(found).resolve().parent


def execute(url, sql):
    """Runs one statement on a database of either kind, as an operator would. Gives any rows."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


class Cluster:
    def __init__(self):
        self.binaries = find_binaries()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="predilect-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        self.names = (f"test_{number}" for number in itertools.count())

    def __enter__(self):
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run(
            "initdb", "-U", "predilect", "-E", "UTF8", "-A", "password", "--pwfile=password", "-N"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, program, *arguments):
        command = [self.binaries / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        if self.pid:
            self.run("pg_ctl", "-w", "-m", "immediate", "stop")

    @property
    def pid(self):
        file = self.folder / "data" / "postmaster.pid"
        return int(file.read_text().split()[0]) if file.exists() else None

    def url(self, name, user="predilect"):
        return f"postgresql://{user}:{PASSWORD.replace('@', '%40')}@127.0.0.1:{self.port}/{name}"

    def new_database(self, options="", **settings):
        name = next(self.names)
        execute(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        for setting, value in settings.items():
            execute(self.url("postgres"), f"ALTER DATABASE {name} SET {setting} = '{value}'")
        return self.url(name)
