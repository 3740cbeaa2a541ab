"""A popular tutorial's grid search, as a whole command, beside Surprise's `GridSearchCV`."""

import json
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.result import Result

MIN_RATINGS, FOLDS = 5, 3
# Our name for each setting, Surprise's, and the values.
GRID = [
    ("epochs", "n_epochs", [20, 40]),
    ("learning_rate", "lr_all", [0.005, 0.01]),
    ("penalty", "reg_all", [0.02, 0.1]),
    ("factors", "n_factors", [50, 100]),
]


def search(ratings: Path) -> Iterator[Result]:
    """`ratings` is a CSV file with a header, whose first columns are user, item and rating."""
    bias_svd, our_rmse = _tune(ratings, "bias-svd")
    surprise, their_rmse = _run([sys.executable, "-m", "benchmarks.search", str(ratings)])
    note = f"best RMSE {our_rmse:.4f} against {their_rmse:.4f}"
    yield Result("BiasSVD grid search", bias_svd, "s", "Surprise", surprise, note=note)
    svdpp, rmse = _tune(ratings, "svdpp")
    note = f"best RMSE {rmse:.4f}"
    yield Result("SVD++ grid search", svdpp, "s", "our BiasSVD search", bias_svd, 1 / 3, note)


def _tune(ratings: Path, model: str) -> tuple[float, float]:
    """The faster of two runs, since the first may have to compile."""
    command = [str(Path(sysconfig.get_path("scripts"), "predilect")), "tune", str(ratings)]
    command += [f"--model={model}", f"--min-ratings={MIN_RATINGS}", f"--folds={FOLDS}", "--json"]
    command += [f"--grid={name}={','.join(map(str, values))}" for name, _, values in GRID]
    (first, _), (second, comparison) = _run(command), _run(command)
    return min(first, second), comparison["results"][0]["scores"]["rmse"]["value"]


def _run(command: list[str]) -> tuple[float, Any]:
    """The seconds from start to exit, and the JSON that was printed."""
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - start, json.loads(output)


def _surprise_search(ratings: str) -> float:
    import pandas as pd
    from surprise import SVD, Dataset, Reader
    from surprise.model_selection import GridSearchCV, KFold

    rows = pd.read_csv(ratings).iloc[:, :3].set_axis(["user", "item", "rating"], axis=1)
    per_user, per_item = (rows[key].map(rows[key].value_counts()) for key in ("user", "item"))
    rows = rows[(per_user >= MIN_RATINGS) & (per_item >= MIN_RATINGS)]
    data = Dataset.load_from_df(rows, Reader(rating_scale=(rows.rating.min(), rows.rating.max())))
    grid = {name: values for _, name, values in GRID}
    finder = GridSearchCV(SVD, grid, ["rmse"], cv=KFold(FOLDS, random_state=0), n_jobs=-1)
    finder.fit(data)
    return float(finder.best_score["rmse"])


if __name__ == "__main__":
    print(_surprise_search(sys.argv[1]))
