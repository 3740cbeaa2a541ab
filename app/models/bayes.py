"""The default rating model: BiasSVD fitted by Gibbs sampling."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from pydantic import Field
from threadpoolctl import threadpool_limits

from app.data.arrays import Floats, Longs, Mask
from app.data.feedback import Kind, TrainingData
from app.data.progress import Progress, quiet
from app.models.base import CurvePoint, Fit, Model, scale_of
from app.models.bayes_side import Features, Side
from app.models.recency import fit_recency
from app.models.tags import item_vectors, tag_matrix
from app.scoring.jit import in_parallel
from app.scoring.ratings import NOISE_PRIOR_RATINGS, TYPICAL_NOISE, RatingScorer

MANY_RATINGS = 300_000
BURN_IN = 0.25
PLAIN_SWEEPS = 3  # reflecting the random start would only keep it alive
LEAST_NOISE = 0.01
MOST_TRUST = 4.0  # times the typical user's, or whoever rates everything alike outweighs the rest


class BayesianBiasSVD(Model):
    """`rating = mean + user bias + item bias + user factors · item factors + the user's noise`.

    Gibbs sampling (Salakhutdinov and Mnih 2008) learns every penalty along with the vectors. A
    user's prior mean is linear in the items that they touched, and an item's in who touched it,
    its tags and its popularity. An unknown user gets the prior, and an unknown item its tags' row.
    """

    factors: int | None = Field(
        None, ge=0, le=255, description="Besides the bias. Unset: 15, or 31 on large data."
    )
    sweeps: int | None = Field(
        None, ge=1, description="Passes over the data. Unset: from 140 on small data down to 40."
    )
    seed: int = Field(0, ge=0, description="Seeds the sampler.")

    grid: ClassVar[dict[str, list[Any]]] = {"factors": [15, 31, 63]}

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        count = np.count_nonzero(data.kinds == 0)
        factors = (31 if count > MANY_RATINGS else 15) if self.factors is None else self.factors
        sweeps = self.sweeps or int(np.clip(80 * (1e6 / count) ** 0.25, 40, 140))
        chain = Chain(data, 1 + factors, np.random.default_rng(self.seed))
        average, curve = Average(chain), []
        with threadpool_limits(1):  # idle BLAS threads would spin on the kernels' cores
            for sweep in range(sweeps):
                curve.append(CurvePoint(sweep + 1, chain.sweep(reflect=sweep >= PLAIN_SWEEPS)))
                if sweep >= int(BURN_IN * sweeps):
                    average.add()
                progress("sampling", (sweep + 1) / sweeps)
        scorer, user_vectors = average.served(data)
        return Fit(replace(scorer, recency=fit_recency(scorer, data)), curve, user_vectors)


class Chain:
    """The sampler's state. Only users and items with ratings have a row in it."""

    def __init__(self, data: TrainingData, size: int, rng: np.random.Generator) -> None:
        rated = data.kinds == 0
        self.scale = scale_of(data.values[rated])
        ratings = _matrix(data, rated, (data.values[rated] - self.scale.mean) / self.scale.spread)
        self.support = np.bincount(ratings.indices, minlength=data.item_count)
        self.user_keys = np.flatnonzero(np.diff(ratings.indptr))
        self.item_keys = np.flatnonzero(self.support)
        ratings = ratings[self.user_keys][:, self.item_keys]

        wanted = data.kinds != Kind.DISMISS
        touched = _matrix(data, wanted, np.ones(np.count_nonzero(wanted), np.bool_))
        touched.sum_duplicates()
        self.implicit = Features.marked(touched[self.user_keys].T.tocsr(), size)
        popularity = np.log1p(self.support[self.item_keys]).astype(np.float32)
        item_features = [
            Features.marked(touched[:, self.item_keys], size),
            Features.marked(tag_matrix(data.item_tags)[1][self.item_keys].T.tocsr(), size),
            Features.measured(popularity - popularity.mean(), size),
        ]
        user_rng, item_rng = rng.spawn(2)
        self.users = Side(ratings, [self.implicit], size, user_rng)
        self.items = Side(ratings.T.tocsr(), item_features, size, item_rng)
        self.noise = TYPICAL_NOISE
        self.users.trust /= self.noise

    def sweep(self, reflect: bool) -> float:
        """Draws everything once, and returns the sample's RMSE."""
        users, items = self.users, self.items
        items.draw_vectors(users, reflect)
        users.draw_vectors(items, reflect, keep_squares=True)
        in_parallel(Side.draw_prior, (users, items))

        draws = users.rng.chisquare(users.counts + NOISE_PRIOR_RATINGS)
        trust = draws / (users.squares + NOISE_PRIOR_RATINGS * self.noise)
        users.trust[:] = np.minimum(trust, MOST_TRUST / self.noise)
        self.noise = max(1 / float(trust.mean()), LEAST_NOISE)
        return self.scale.spread * float(np.sqrt(users.squares.sum() / len(users.values)))


class Average:
    """Sums over a chain's samples. Factors can rotate freely, so each is first turned to match."""

    def __init__(self, chain: Chain) -> None:
        size = chain.items.vectors.shape[1]
        self.chain, self.count, self.noise = chain, 0, 0.0
        self.users = np.zeros_like(chain.users.vectors)
        self.items = np.zeros_like(chain.items.vectors)
        self.item_squares = np.zeros_like(self.items)
        self.implicit = np.zeros_like(chain.implicit.effects)
        self.prior_mean = np.zeros(size, np.float32)
        self.prior_covariance = np.zeros((size, size), np.float32)

    def add(self) -> None:
        users, items = self.chain.users, self.chain.items
        turn = np.eye(len(self.prior_mean), dtype=np.float32)
        if self.count:
            left, _, right = np.linalg.svd((items.means.T @ self.items)[1:, 1:])
            turn[1:, 1:] = left @ right
        self.count += 1
        self.noise += self.chain.noise
        self.users += users.means @ turn
        self.items += items.means @ turn
        self.item_squares += (items.vectors @ turn) ** 2
        self.implicit += self.chain.implicit.effects @ turn
        self.prior_mean += users.intercept.effects[0] @ turn
        self.prior_covariance += turn.T / users.spread.precisions @ turn

    def served(self, data: TrainingData) -> tuple[RatingScorer, Floats]:
        """The scorer and the users' vectors, moved so that the mean user is at zero."""
        chain, users, factors = self.chain, self.users / self.count, self.items / self.count
        variances = (self.item_squares / self.count - factors**2).clip(0)
        variances[:, 0] = 0
        shape = chain.items.counts @ variances
        shape /= shape.sum() or 1

        centre = users.mean(axis=0, dtype=np.float64).astype(np.float32)
        base = factors[:, 0].copy()
        factors[:, 0] = 1
        base += factors @ centre

        def for_items(rows: NDArray[Any], keys: Longs = chain.item_keys) -> Floats:
            return _scattered(rows, keys, data.item_count)

        scorer = RatingScorer(
            chain.scale,
            item_vectors(for_items(base), for_items(factors), chain.support, data.item_tags),
            prior_mean=self.prior_mean / self.count - centre,
            prior_precision=(self.noise * np.linalg.inv(self.prior_covariance)).astype(np.float32),
            implicit=for_items(self.implicit / self.count, chain.implicit.used),
            doubts=for_items(variances.sum(axis=1)),
            doubt_shape=shape.astype(np.float32),
        )
        return scorer, _scattered(users - centre, chain.user_keys, data.user_count)


def _matrix(data: TrainingData, rows: Mask, values: NDArray[Any]) -> "sp.csr_array[Any]":
    """Users by items, with `values` for the chosen rows."""
    starts = np.searchsorted(data.users[rows], np.arange(data.user_count + 1, dtype=np.int32))
    shape = data.user_count, data.item_count
    return sp.csr_array((values, data.items[rows], starts.astype(np.int32)), shape)


def _scattered(rows: NDArray[Any], keys: Longs, count: int) -> Floats:
    every_row = np.zeros((count, *rows.shape[1:]), np.float32)
    every_row[keys] = rows
    return every_row
