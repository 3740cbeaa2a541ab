"""The default model, and whole trainings at each size."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import psutil
import scipy.sparse as sp
import sqlalchemy as sa

from app.ratings.models.registry import DEFAULT_MODEL
from app.store.database import Store
from app.store.tables import snapshot_chunks, versions
from benchmarks import fits
from benchmarks.bench import run
from benchmarks.load import get, load
from benchmarks.result import Result, best_seconds


def beside_myfm(bench):
    """Its Bayesian SVD++, with what each user rated and who rated each item as features."""
    import myfm

    train, test = bench.split
    ours = fits.timed_fit(DEFAULT_MODEL, train, test, runs=2)
    shape = train.user_count, train.item_count
    rated = sp.csr_matrix((np.ones(len(train)), (train.users, train.items)), shape)
    sides = [
        sp.hstack([sp.identity(len(counts)), sp.diags(counts**-0.5) @ marks], format="csr")
        for marks in (rated, rated.T.tocsr())
        for counts in [marks.getnnz(axis=1).clip(1)]
    ]

    def blocks(rows):
        return [*map(myfm.RelationBlock, (rows.users, rows.items), sides, strict=True)]

    model = myfm.MyFMRegressor(rank=32, random_seed=0)
    options = {"n_iter": 200, "n_kept_samples": 190, "group_shapes": [*shape, *shape[::-1]]}
    seconds = best_seconds(lambda: model.fit(None, train.values, X_rel=blocks(train), **options), 1)
    theirs = fits.Timing(
        seconds, fits.rmse(model.predict(None, blocks(test)), train, test), "rank 32"
    )
    yield fits.compared(f"{DEFAULT_MODEL} fit", ours, "myFM, 200 sweeps", theirs, 75)


def whole(bench):
    import surprise

    trainset = fits.surprise_trainset(bench.data("usual"))
    theirs = 2 * best_seconds(lambda: surprise.SVD().fit(trainset), 2)
    for kind in ("SQLite", "Postgres"):
        with bench.server(bench.trained(kind)) as server:
            ours = best_seconds(server.client.train, 2)
        what = f"Whole training, until it is served, {kind}"
        yield Result(what, ours, "s", "two Surprise fits", theirs, 1)


def growth(bench):
    costs = []
    for size in ("tenth", "large"):
        with bench.copy_of("SQLite", size) as url:
            costs.append(run("train", url=url))
    tenth, large = costs
    yield Result("Whole training on large", large.seconds, "s", "a tenth", tenth.seconds, 1 / 12)
    yield Result("Its memory", large.megabytes, "MB", "a tenth", tenth.megabytes, 1 / 12)
    file = Store(bench.trained("SQLite", "large")).file.path
    yield Result("Database file on large", file.stat().st_size / 1e6, "MB")


def huge(bench):
    url = bench.fresh("SQLite")
    imported = run("import", bench.file("huge"), url=url)
    yield Result("Import of huge", imported.seconds, "s", note=f"{imported.megabytes:,.0f} MB")

    with bench.server(url, auto_train=False) as server:
        process, samples = psutil.Process(server.process.pid), []
        server.client.call("POST", "/model/train")
        while training := server.client.model()["training"]:
            memory = max((child.memory_info().rss for child in process.children()), default=0)
            samples.append((training["stage"], time.monotonic(), memory / 1e6))
            time.sleep(0.25)
        server.client.wait_for_version(1)
        starts = [next(group)[:2] for _, group in groupby(samples, lambda sample: sample[0])]
        ends = [start for _, start in starts[1:]] + [samples[-1][1]]
        stages = ", ".join(
            f"{n} {end - start:.0f} s" for (n, start), end in zip(starts, ends, strict=True)
        )
        yield Result("Whole training on huge", ends[-1] - starts[0][1], "s", note=stages)
        yield Result("Its memory", max(memory for *_, memory in samples), "MB", "limit", 12_000, 1)
    yield Result("Database file on huge", Store(url).file.path.stat().st_size / 1e6, "MB")

    start = time.perf_counter()
    with bench.server(url) as server:
        yield Result("Start until ready on huge", time.perf_counter() - start, "s")
        lists = [get(f"/users/{user}/recommendations") for user in range(0, 2_000_000, 10)]
        rate = load(server.port, lists, seconds=20, once=True).rate
        yield Result("Lists on huge, no user cached", rate, "requests/s")
        predictions = [get(f"/predict?user_id={user}&item_id=1") for user in range(200_000)]
        load(server.port, predictions, seconds=40, once=True)
        memory = psutil.Process(server.process.pid).memory_info().rss / 1e6
        yield Result("A worker's memory on huge, with a full cache", memory, "MB", "limit", 1500, 1)
        yield Result("The same, at its peak in a swap", _peak_in_a_swap(server, url), "MB")


def _peak_in_a_swap(server, url):
    """To a copy of the only version, which spares a second training."""
    with Store(url).write() as connection:
        for table in (versions, snapshot_chunks):
            copies = sa.select(sa.literal(2), *table.c[1:])
            connection.execute(table.insert().from_select(table.c.keys(), copies))
    process, peak = psutil.Process(server.process.pid), 0
    with ThreadPoolExecutor(1) as thread:
        pinning = thread.submit(server.client.call, "PUT", "/model/pin", {"version": 2})
        while not pinning.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        pinning.result()
    return peak / 1e6
