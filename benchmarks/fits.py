"""How long the classic models take to fit, beside other libraries.

Each library starts from its own structure in memory, and uses every core that it can. Our errors
are those of what is served. A peer's are over the same rows, and clipped in the same way.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from app.data.feedback import TrainingData
from app.lists.ranker import most_popular
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.registry import build_model
from app.training.held_out import catalogue_of
from benchmarks.result import Result, best_seconds

FACTORS, EPOCHS = 64, 20
OUR_RUNS = 10  # they are short, so one pause of the machine can cover several
SVDPP_ROWS = 100_000
BELOW_CMFREC = 0.985  # on MovieLens 1M, this makes the goal 0.846


class Timing(NamedTuple):
    seconds: float
    rmse: float
    settings: str


def bias_svd(train: TrainingData, test: TrainingData) -> Iterator[Result]:
    """Equal factors and epochs. Each library has its own default steps and penalty."""
    import rusket
    import surprise

    what = f"bias-svd fit, {FACTORS} factors, {EPOCHS} epochs"
    ours = timed_fit("bias-svd", train, test, factors=FACTORS, epochs=EPOCHS)
    theirs = _surprise(surprise.SVD(FACTORS, EPOCHS, random_state=0), train, test, runs=2)
    yield compared(what, ours, "Surprise", theirs, 30)

    matrix = _matrix(train).tocsr()
    seconds, model = _timed(lambda: rusket.SVD(FACTORS, iterations=EPOCHS).fit(matrix), runs=2)
    products = (model.user_factors[test.users] * model.item_factors[test.items]).sum(axis=1)
    biases = model.user_biases[test.users] + model.item_biases[test.items]
    theirs = Timing(seconds, rmse(model.global_mean + biases + products, train, test), "defaults")
    yield compared(what, ours, "rusket", theirs, None)


def bias_svd_to_rmse(train: TrainingData, test: TrainingData) -> Iterator[Result]:
    """The time to an error 1.5% below what cmfrec's 10 iterations reach."""
    theirs = _cmfrec(train, test, FACTORS, penalty=0.05)
    goal = round(BELOW_CMFREC * theirs.rmse, 3)
    ours = _fewest_epochs("bias-svd", train, test, goal, range(4, 61, 4))
    yield compared(f"bias-svd fit to RMSE {goal}", ours, "cmfrec, 10 iterations", theirs, 8)


def svdpp(train: TrainingData, test: TrainingData) -> Iterator[Result]:
    """Surprise's settings, on a sample of whole users: its cost is the square of their ratings."""
    import surprise

    order = np.random.default_rng(0).permutation(train.user_count)
    sizes = np.diff(train.user_starts)[order]
    chosen = order[np.cumsum(sizes) - sizes < SVDPP_ROWS]
    train, test = (rows.select(np.isin(rows.users, chosen)) for rows in (train, test))
    ours = timed_fit("svdpp", train, test, factors=20, epochs=20, learning_rate=0.007, penalty=0.02)
    theirs = _surprise(surprise.SVDpp(cache_ratings=True, random_state=0), train, test, runs=1)
    yield compared(f"svdpp fit, {len(train):,} ratings", ours, "Surprise", theirs, 200)


def bias_svd_als(train: TrainingData, test: TrainingData) -> Iterator[Result]:
    """Equal factors. cmfrec gets the best of four penalties, judged on the test rows."""
    factors = 31
    tried = [_cmfrec(train, test, factors, penalty) for penalty in (0.035, 0.05, 0.07, 0.1)]
    theirs = min(tried, key=lambda timing: timing.rmse)
    ours = _fewest_epochs("bias-svd-als", train, test, theirs.rmse, range(1, 21), factors=factors)
    yield compared("bias-svd-als fit to equal RMSE", ours, "cmfrec, 10 iterations", theirs, 2)


def compared(what: str, ours: Timing, beside: str, theirs: Timing, target: float) -> Result:
    note = f"RMSE {ours.rmse:.4f} ({ours.settings}) against {theirs.rmse:.4f} ({theirs.settings})"
    return Result(what, ours.seconds, "s", beside, theirs.seconds, target, note)


def timed_fit(
    name: str, train: TrainingData, test: TrainingData, runs: int = OUR_RUNS, **settings: float
) -> Timing:
    model = build_model(name, settings)
    seconds, fit = _timed(lambda: model.fit(train), runs)
    recommender = Recommender(
        Snapshot(fit.scorer, most_popular(train.interest_counts())), catalogue_of(train)
    )
    users, raters = np.unique(test.users, return_inverse=True)
    profiles = [recommender.profile(train.history(user)) for user in users]
    estimates = recommender.predict(profiles, raters.astype(np.int32), test.items, test.times)
    assert estimates
    described = ", ".join(f"{key}={value}" for key, value in settings.items())
    return Timing(seconds, rmse(estimates.ratings, train, test), described)


def _fewest_epochs(
    name: str,
    train: TrainingData,
    test: TrainingData,
    goal: float,
    choices: Iterable[int],
    **settings: float,
) -> Timing:
    """A goal that no choice reaches takes for ever."""
    for epochs in choices:
        timing = timed_fit(name, train, test, 1, epochs=epochs, **settings)
        if timing.rmse <= goal:
            return timed_fit(name, train, test, OUR_RUNS, epochs=epochs, **settings)
    return timing._replace(seconds=np.inf)


def surprise_trainset(train: TrainingData) -> Any:
    """The rows are sorted by user, which is its best case."""
    import pandas as pd
    import surprise

    frame = pd.DataFrame({"user": train.users, "item": train.items, "rating": train.values})
    reader = surprise.Reader(rating_scale=(train.values.min(), train.values.max()))
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def _surprise(model: Any, train: TrainingData, test: TrainingData, runs: int) -> Timing:
    trainset = surprise_trainset(train)
    seconds = best_seconds(lambda: model.fit(trainset), runs)
    pairs = zip(test.users.tolist(), test.items.tolist(), strict=True)
    predicted = np.array([model.predict(user, item).est for user, item in pairs])
    return Timing(seconds, rmse(predicted, train, test), "defaults")


def _cmfrec(train: TrainingData, test: TrainingData, factors: int, penalty: float) -> Timing:
    """In float32, by conjugate gradients alone, with its penalty scaled by each row's count."""
    import cmfrec
    from threadpoolctl import threadpool_limits

    matrix = _matrix(train)
    model = cmfrec.CMF(
        factors, penalty, scale_lam=True, finalize_chol=False, precompute_for_predictions=False
    )
    with threadpool_limits(1, "blas"):  # it has threads of its own
        seconds = best_seconds(lambda: model.fit(matrix), 2)
    predicted = model.predict(test.users, test.items)
    return Timing(seconds, rmse(predicted, train, test), f"k={factors}, lambda_={penalty}")


def _timed(work: Callable[[], Any], runs: int) -> tuple[float, Any]:
    outcomes: list[Any] = []
    return best_seconds(lambda: outcomes.append(work()), runs), outcomes[-1]


def _matrix(train: TrainingData) -> Any:
    shape = train.user_count, train.item_count
    return sp.coo_matrix((train.values, (train.users, train.items)), shape)


def rmse(predicted: np.ndarray, train: TrainingData, test: TrainingData) -> float:
    errors = predicted.clip(train.values.min(), train.values.max()) - test.values
    return float(np.sqrt(np.mean(errors**2, dtype=np.float64)))
