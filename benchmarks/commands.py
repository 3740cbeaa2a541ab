"""Start-up, and the commands that no other section times."""

import subprocess
import sys
import time

from benchmarks.bench import run
from benchmarks.result import Result, best_seconds
from tests.servers import COMMAND


def commands(bench):
    def whole(*command):
        return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 5)

    theirs = whole(sys.executable, "-c", "import fastapi")
    yield Result(
        "`predilect --help`", whole(COMMAND, "--help"), "s", "importing FastAPI", theirs, 1
    )
    theirs = whole(sys.executable, "-c", "import fastapi, sqlalchemy, numba")
    for kind in ("SQLite", "Postgres"):
        url = bench.trained(kind)
        ours = min(_until_ready(bench, url) for _ in range(5))
        beside = "importing FastAPI, SQLAlchemy and Numba"
        yield Result(f"A restart until ready, {kind}", ours, "s", beside, theirs, 1 / 2.5)
        yield Result(f"`predilect train`, {kind}", run("train", url=url).seconds, "s")
    yield Result("`predilect evaluate`", run("evaluate", url=url).seconds, "s")


def _until_ready(bench, url):
    start = time.perf_counter()
    with bench.server(url):
        return time.perf_counter() - start
