"""FastAPI servers to compare with: a bare route, and implicit's `recommend` with fold-in.

The peer holds every history in memory, so unlike us it never reads from the database. It commits
each event to a table of its own, as durably as we do.
    python -m benchmarks.peer_server PORT FEEDBACK.csv DATABASE_URL
"""

import asyncio
import sqlite3
import sys
import time

import numpy as np
import orjson
import scipy.sparse as sp
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel

FACTORS = 64
POSTGRES_CONNECTIONS = 8
CREATE = """CREATE TABLE IF NOT EXISTS peer_events
    (user_id text, item_id text, type text, time float, PRIMARY KEY (user_id, item_id, type))"""
INSERT = """INSERT INTO peer_events VALUES (?, ?, ?, ?)
    ON CONFLICT (user_id, item_id, type) DO UPDATE SET time = excluded.time"""


class Event(BaseModel):
    user_id: str
    item_id: str
    type: str


def fitted_implicit(matrix, iterations=3):
    """More iterations would not change the time that a list takes."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises
    model = AlternatingLeastSquares(FACTORS, iterations=iterations, random_state=0)
    model.fit(matrix, show_progress=False)
    model.num_threads = 1  # faster for one user at a time
    return model


async def committer(url):
    """Gives a function that commits one row."""
    if url.startswith("sqlite"):
        database = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
        database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {CREATE}")

        async def commit_to_sqlite(row):
            database.execute(INSERT, row)

        return commit_to_sqlite

    import psycopg

    pool = asyncio.Queue()
    for _ in range(POSTGRES_CONNECTIONS):
        connection = await psycopg.AsyncConnection.connect(url, autocommit=True)
        await connection.execute(CREATE)
        pool.put_nowait(connection)

    async def commit_to_postgres(row):
        connection = await pool.get()
        await connection.execute(INSERT.replace("?", "%s"), row)
        pool.put_nowait(connection)

    return commit_to_postgres


def add_implicit(app, path, commit):
    import pandas as pd

    rows = pd.read_csv(path, usecols=[0, 1], dtype=str)
    (users, user_ids), (items, item_ids) = (rows.iloc[:, n].factorize() for n in (0, 1))
    matrix = sp.csr_matrix((np.ones(len(rows), "f4"), (users, items)))
    model = fitted_implicit(matrix)
    histories = dict(zip(user_ids, np.split(matrix.indices, matrix.indptr[1:-1]), strict=True))
    names = [*item_ids]
    numbers = {name: number for number, name in enumerate(names)}

    @app.get("/users/{user_id}/recommendations")
    async def recommend(user_id: str, n: int = 10):
        history = histories[user_id]
        columns = np.ones(len(history), "f4"), history, np.array([0, len(history)], "i4")
        row = sp.csr_matrix(columns, (1, len(names)))
        found, scores = model.recommend(0, row, n, recalculate_user=True)
        pairs = zip(found.tolist(), scores.tolist(), strict=True)
        entries = [{"item_id": names[item], "score": score} for item, score in pairs]
        return Response(orjson.dumps({"items": entries}), media_type="application/json")

    @app.post("/events")
    async def record(event: Event):
        await commit((event.user_id, event.item_id, event.type, time.time()))
        history, item = histories[event.user_id], np.int32(numbers[event.item_id])
        if item not in history:
            histories[event.user_id] = np.append(history, item)
        return Response(b'{"stored":1}', media_type="application/json")


async def main(port, path, url):
    app = FastAPI(openapi_url=None)

    @app.get("/ready")
    async def constant():
        return Response(b'{"status":"ok"}', media_type="application/json")

    add_implicit(app, path, await committer(url))
    options = {"access_log": False, "proxy_headers": False, "server_header": False}
    await uvicorn.Server(uvicorn.Config(app, port=int(port), log_level="error", **options)).serve()


if __name__ == "__main__":
    import uvloop

    uvloop.run(main(*sys.argv[1:]))
