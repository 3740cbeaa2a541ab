"""BiasSVD by alternating least squares."""

from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from app.data.aliases import Floats, Ints, Longs, Progress, quiet
from app.data.feedback import TrainingData
from app.data.metrics import CurvePoint
from app.kernels.jit import in_parallel, kernel
from app.kernels.solve import solve
from app.ratings.models.base import Fit, scale_of
from app.ratings.models.classic.factors import FactorModel, penalties, prior_of, with_ones
from app.ratings.models.tags import item_vectors
from app.ratings.scorer import RatingScorer

TASK_ROWS = 50_000  # ratings in one task for a thread
# A guess. Exact solves fit noise that SGD's small steps leave, so the default penalty is larger.
PENALTY_FACTOR = 1.2


class _Groups(NamedTuple):
    """Ratings grouped by user, or by item, and the ridge on each group's factors and bias."""

    starts: Longs
    others: Ints
    targets: Floats
    ridges: Floats
    bias_ridges: Floats


class AlternatingBiasSVD(FactorModel):
    """The model of `BiasSVD`, with the same handling of unknown ids.

    An epoch solves every user's factors and bias exactly, given the items', and then every item's
    given the users' (Zhou, Wilkinson, Schreiber and Pan 2008). There is no learning rate.
    """

    grid: ClassVar[dict[str, list[Any]]] = {"factors": [15, 31], "penalty": [None, 0.05, 0.1, 0.2]}

    factors: int = Field(
        31,
        ge=1,
        le=512,
        description="The length of each vector. One less than a multiple of 16 is fastest.",
    )
    epochs: int = Field(10, ge=1, le=10_000, description="Passes over the ratings.")
    penalty: float | None = Field(
        None,
        ge=1e-4,
        le=1000,
        description="The L2 penalty for each rating. Unset, it is larger for users and items "
        "with fewer ratings.",
    )
    init_std: float = Field(
        0.1, gt=0, le=1, description="The standard deviation of the random starting factors."
    )

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        ratings = self.kept_ratings(data)
        scale = scale_of(ratings.values)
        targets = (ratings.values - scale.mean) / scale.std
        shape = data.user_count, data.item_count
        matrix = sp.csr_array((targets, ratings.items, ratings.user_starts), shape)
        by_user, by_item = self._groups(matrix), self._groups(matrix.tocsc())
        user_counts, item_counts = np.diff(by_user.starts), np.diff(by_item.starts)

        # A row holds factors, and then a bias.
        users = np.zeros((data.user_count, self.factors + 1), np.float32)
        rng = np.random.default_rng(self.seed)
        items = self.init_std * rng.standard_normal((data.item_count, self.factors + 1), np.float32)
        curve, noise = [], 1.0
        for epoch in range(1, self.epochs + 1):
            _solve_all(by_user, users, items)
            noise = _solve_all(by_item, items, users) / len(ratings)
            curve.append(CurvePoint(epoch, scale.std * noise**0.5))
            progress("rating model", epoch / self.epochs)

        vectors = item_vectors(items[:, -1], with_ones(items[:, :-1]), item_counts, data.item_tags)
        return Fit(RatingScorer(scale, vectors, *prior_of(users, user_counts, noise)), curve, users)

    def _groups(self, matrix: sp.csr_array[Any] | sp.csc_array[Any]) -> _Groups:
        starts = matrix.indptr.astype(np.int64)
        sizes = np.maximum(np.diff(starts), 1).astype(np.float32)
        ridges, bias_ridges = (sizes * each for each in penalties(self.penalty, np.diff(starts)))
        ridges *= 1 if self.penalty else PENALTY_FACTOR
        return _Groups(
            starts, matrix.indices.astype(np.int32, copy=False), matrix.data, ridges, bias_ridges
        )


def _solve_all(groups: _Groups, solved: Floats, given: Floats) -> float:
    """Overwrites `solved`, and returns the sum of the squared errors that remain."""
    factors, biases = with_ones(given[:, :-1]), given[:, -1].copy()
    firsts = np.searchsorted(groups.starts, np.arange(0, len(groups.targets), TASK_ROWS))
    tasks = pairwise([0, *firsts.tolist(), len(solved)])
    return sum(in_parallel(lambda task: _solve_rows(groups, factors, biases, solved, *task), tasks))


@kernel
def _solve_rows(
    groups: _Groups, factors: Floats, biases: Floats, solved: Floats, first: int, last: int
) -> float:
    size, longest = solved.shape[1], 0
    for row in range(first, last):
        longest = max(longest, groups.starts[row + 1] - groups.starts[row])
    matrix = np.empty((size, size), np.float32)
    ones, targets = np.ones(longest, np.float32), np.empty(longest, np.float32)
    squares = 0.0
    for row in range(first, last):
        start, vector = groups.starts[row], solved[row]
        others = groups.others[start : groups.starts[row + 1]]
        for n in range(len(others)):
            targets[n] = groups.targets[start + n] - biases[others[n]]
            squares += targets[n] * targets[n]
        matrix[:] = 0
        for i in range(size):
            matrix[i, i] = groups.ridges[row] if i < size - 1 else groups.bias_ridges[row]
            vector[i] = 0
        solve(matrix, vector, factors, others, ones[: len(others)], targets[: len(others)])
        # At the solution, the squared errors are `t·t - |Lᵀx|² - x·(ridge x)`.
        for i in range(size):
            along = 0.0
            for j in range(i, size):
                along += matrix[i, j] * vector[j]
            ridge = groups.ridges[row] if i < size - 1 else groups.bias_ridges[row]
            squares -= along * along + ridge * vector[i] * vector[i]
    return max(squares, 0.0)
