"""FastAPI servers to compare with: a bare route, and implicit's `recommend` with fold-in.

The peer holds every history in memory, so unlike us it never asks a database.
    python -m benchmarks.peer_server PORT [RATINGS.csv]
"""

import sys

import orjson
import uvicorn
from fastapi import FastAPI, Response

FACTORS = 64


def fitted_implicit(matrix, iterations=3):
    """More iterations would not change the time that a list takes."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises
    model = AlternatingLeastSquares(FACTORS, iterations=iterations, random_state=0)
    model.fit(matrix, show_progress=False)
    model.num_threads = 1  # faster for one user at a time
    return model


def add_implicit(app, path):
    import pandas as pd
    import scipy.sparse as sp

    rows = pd.read_csv(path)
    (users, user_ids), (items, item_ids) = (rows.iloc[:, n].factorize() for n in (0, 1))
    matrix = sp.csr_matrix((rows.iloc[:, 2].to_numpy("f4"), (users, items)))
    model = fitted_implicit(matrix)
    numbers, names = {str(id): n for n, id in enumerate(user_ids)}, [*map(str, item_ids)]

    @app.get("/users/{user_id}/recommendations")
    async def recommend(user_id: str, n: int = 10):
        user = numbers[user_id]
        found, scores = model.recommend(user, matrix[user], n, recalculate_user=True)
        pairs = zip(found.tolist(), scores.tolist(), strict=True)
        entries = [{"item_id": names[item], "score": score} for item, score in pairs]
        return Response(orjson.dumps({"items": entries}), media_type="application/json")


def main(port, path=None):
    app = FastAPI(openapi_url=None)

    @app.get("/ready")
    async def constant():
        return Response(b'{"status":"ok"}', media_type="application/json")

    if path:
        add_implicit(app, path)
    options = {"access_log": False, "proxy_headers": False, "server_header": False}
    uvicorn.run(app, port=int(port), log_level="error", **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
