"""The data, databases and processes that the sections share, each made when first needed."""

import itertools
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import psutil
from sqlalchemy import make_url

from app.data.splits import at_random
from app.files.feedback import read_training_files
from app.files.options import ReadOptions
from tests.postgres import Cluster
from tests.servers import COMMAND, Server, environment
from tests.synthetic import synthetic_ratings

# Ratings, users and items.
SIZES = {
    "small": (100_000, 1000, 4000),
    "usual": (1_000_000, 6000, 4000),
    "tenth": (1_000_000, 50_000, 10_000),
    "large": (10_000_000, 500_000, 100_000),
    "huge": (100_000_000, 2_000_000, 1_000_000),
}
ANY_SCALE = "-1000,1000"

_numbers = itertools.count()


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(*arguments, url: str) -> Cost:
    """A whole command, and the most memory that any one of its processes held."""
    env = environment(database_url=url, rating_scale=ANY_SCALE)
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with psutil.Popen([COMMAND, *arguments], env=env, **quiet) as command:
        for tick in itertools.count():
            if command.poll() is not None:
                break
            with suppress(psutil.Error):
                if tick % 25 == 0:
                    family = [command, *command.children()]
                peak = max(peak, *(process.memory_info().rss for process in family))
            time.sleep(0.01)
        if command.returncode:
            raise RuntimeError(command.stderr.read().decode())
    return Cost(time.perf_counter() - start, peak / 1e6)


@dataclass
class Bench:
    stack: ExitStack
    scratch: Path
    kept: Path
    ratings_file: Path | None
    test_file: Path | None
    search_file: Path | None
    feed_file: Path | None
    feed_items_file: Path | None
    trained_urls: dict[tuple[str, str], str] = field(default_factory=dict)

    def file(self, size: str) -> Path:
        if size == "usual" and self.ratings_file:
            return self.ratings_file
        if size == "feed":
            return self.feed_file or self.file("small")
        path = self.kept / f"{size}.csv"
        if not path.exists():
            data = synthetic_ratings(*SIZES[size])
            columns = {"user_id": data.users, "item_id": data.items, "rating": data.values}
            self.kept.mkdir(exist_ok=True)
            with duckdb.connect() as database:
                database.execute("SET enable_progress_bar = false")
                database.register("ratings", columns | {"timestamp": data.times})
                database.table("ratings").write_csv(str(path))
        return path

    def ids(self, size: str, column: int) -> list[str]:
        """The distinct users (column 0) or items (column 1), in no particular order."""
        duckdb.execute("SET enable_progress_bar = false")
        rows = duckdb.read_csv(str(self.file(size)), all_varchar=True)
        ids = rows.select(f"#{column + 1} AS id").distinct().order("hash(id)")
        return [id for (id,) in ids.fetchall()]

    def sampled_items(self, size: str) -> list[str]:
        """From random rows, so that popular items come often."""
        rows = duckdb.read_csv(str(self.file(size)), all_varchar=True)
        sample = rows.query(
            "log", "SELECT #2 FROM log USING SAMPLE reservoir(50000) REPEATABLE (0)"
        )
        return [id for (id,) in sample.fetchall()]

    def data(self, size: str):
        return read_training_files([self.file(size)], ReadOptions("ratings"))[0]

    @cached_property
    def split(self):
        if self.test_file:
            return read_training_files([self.file("usual"), self.test_file], ReadOptions("ratings"))
        data = self.data("usual")
        held = at_random(data, 0.1)
        return data.select(~held), data.select(held)

    @cached_property
    def postgres(self) -> Cluster:
        return self.stack.enter_context(Cluster())

    def fresh(self, kind: str) -> str:
        if kind == "Postgres":
            return self.postgres.new_database()
        return f"sqlite:///{self.scratch}/{next(_numbers)}.db"

    def trained(self, kind: str, size: str = "usual") -> str:
        """The URL of a database with these ratings and a default model."""
        if (kind, size) not in self.trained_urls:
            url = self.trained_urls[kind, size] = self.fresh(kind)
            self._import(size, url)
            run("train", url=url)
        return self.trained_urls[kind, size]

    def _import(self, size: str, url: str) -> None:
        if size != "feed":
            run("import", self.file(size), url=url)
            return
        one_type = () if self.feed_file else ("--event-type", "view")
        run("import", self.file(size), "--kind", "events", *one_type, url=url)
        if self.feed_items_file:
            run("import", self.feed_items_file, "--kind", "items", url=url)

    @contextmanager
    def copy_of(self, kind: str, size: str):
        """The URL of a trained database that may be written to."""
        original = self.trained(kind, size)
        if kind == "Postgres":
            yield self.postgres.new_database(f"TEMPLATE {make_url(original).database}")
            return
        with TemporaryDirectory(dir=self.scratch) as folder:
            with closing(sqlite3.connect(original.removeprefix("sqlite:///"))) as database:
                database.execute("VACUUM INTO ?", [f"{folder}/copy.db"])
            yield f"sqlite:///{folder}/copy.db"

    @contextmanager
    def server(self, url: str, *arguments, **settings):
        with Server(
            *arguments, cwd=self.scratch, database_url=url, rating_scale=ANY_SCALE, **settings
        ) as server:
            server.ready()
            yield server
