"""`import` and `export` beside the least that the same libraries could do."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psutil

from app.store.database import Store
from app.store.migrate import migrate
from app.store.tables import feedback, item_totals, items, user_ids, users
from benchmarks.result import Result, best_seconds

_COMMAND = Path(sys.executable).with_name("predilect")


def transfer(ratings: Path, fresh_database: Callable[[], str]) -> Iterator[Result]:
    """`ratings` is a CSV file. The commands are timed whole, start-up included."""
    url = fresh_database()
    name = Store(url).name.split()[0]
    importing, import_memory = _run(url, "import", ratings)
    with TemporaryDirectory() as folder:
        exporting, export_memory = _run(url, "export", Path(folder, "ratings.csv"))
    reader = best_seconds(lambda: duckdb.read_csv(str(ratings)).fetchnumpy(), runs=1)
    driver = _bare_driver(Store(url), Store(fresh_database()))

    note = f"reader {reader:.1f} s, driver {driver:.1f} s"
    yield Result(f"import, {name}", importing, "s", "reader + driver", reader + driver, 0.5, note)
    yield Result(f"export, {name}", exporting, "s", "import", importing, 1)
    yield Result(f"import memory, {name}", import_memory, "MB", "limit", 1000, 1)
    yield Result(f"export memory, {name}", export_memory, "MB", "limit", 1000, 1)


def _run(url: str, *arguments: str | Path) -> tuple[float, float]:
    """Seconds, and the most megabytes seen in use."""
    environment = os.environ | {"PREDILECT_DATABASE_URL": url}
    start, peak = time.perf_counter(), 0
    with psutil.Popen([_COMMAND, *arguments], env=environment, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.01)
    if run.returncode:
        raise RuntimeError(f"predilect {arguments[0]} failed")
    return time.perf_counter() - start, peak / 1e6


def _bare_driver(source: Store, target: Store) -> float:
    """Seconds to write the imported rows again: in key order, unchecked, in one transaction."""
    migrate(target, create=True)
    seconds = 0.0
    with source.consistent_read() as reading, target.read() as writing:
        driver = writing.connection.driver_connection
        driver.execute("BEGIN")
        for table in (user_ids, users, items, item_totals, feedback):
            keys = ", ".join(table.primary_key.columns.keys())
            found = reading.connection.driver_connection.execute(
                f"SELECT * FROM {table.name} ORDER BY {keys}"
            )
            while rows := found.fetchmany(200_000):
                start = time.perf_counter()
                if target.file:
                    marks = ", ".join("?" * len(table.c))
                    driver.executemany(f"INSERT INTO {table.name} VALUES ({marks})", rows)
                else:
                    with driver.cursor().copy(f"COPY {table.name} FROM STDIN") as copy:
                        for row in rows:
                            copy.write_row(row)
                seconds += time.perf_counter() - start
        seconds += best_seconds(lambda: driver.execute("COMMIT"), runs=1)
    source.close()
    target.close()
    return seconds
