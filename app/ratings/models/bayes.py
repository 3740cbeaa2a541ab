"""The default rating model: BiasSVD fitted by Gibbs sampling."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from pydantic import Field
from threadpoolctl import threadpool_limits

from app.data.aliases import Floats, Longs, Mask, Progress, quiet
from app.data.feedback import TrainingData, is_rating, shows_interest
from app.data.metrics import CurvePoint
from app.data.splits import latest_fifth, sample_users
from app.kernels.jit import in_parallel
from app.ratings.models.base import Fit, Model, scale_of
from app.ratings.models.gibbs import FeatureEffects, SampledVectors
from app.ratings.models.tags import item_vectors
from app.ratings.scorer import NOISE_PRIOR_RATINGS, TYPICAL_NOISE, RatingScorer
from app.ratings.vectors import tag_matrix

# All of these are guesses, as is the rule for the number of sweeps.
MANY_RATINGS = 300_000  # above this, the default number of factors doubles
BURN_IN = 0.25  # the share of the sweeps that is left out of the average
PLAIN_SWEEPS = 3  # without overrelaxation, which would only keep the random start alive
MIN_NOISE = 0.01
MAX_RELATIVE_PRECISION = 4.0  # or a user who rates everything alike would outweigh the rest
RECENCY_USERS, RECENCY_RATINGS = 1000, 10  # the users, and the ratings of each, that fit recency
RECENCY_PENALTY = 1.0  # keeps it near zero when few users have dated ratings
MAX_RECENCY = 1.5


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
        count = np.count_nonzero(is_rating(data.kinds))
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
        rated = is_rating(data.kinds)
        self.scale = scale_of(data.values[rated])
        ratings = _matrix(data, rated, (data.values[rated] - self.scale.mean) / self.scale.std)
        self.support = np.bincount(ratings.indices, minlength=data.item_count)
        self.user_keys = np.flatnonzero(np.diff(ratings.indptr))
        self.item_keys = np.flatnonzero(self.support)
        ratings = ratings[self.user_keys][:, self.item_keys]

        is_touch = shows_interest(data.kinds)
        touched = _matrix(data, is_touch, np.ones(np.count_nonzero(is_touch), np.bool_))
        touched.sum_duplicates()
        self.implicit = FeatureEffects.from_marks(touched[self.user_keys].T.tocsr(), size)
        popularity = np.log1p(self.support[self.item_keys]).astype(np.float32)
        item_features = [
            FeatureEffects.from_marks(touched[:, self.item_keys], size),
            FeatureEffects.from_marks(
                tag_matrix(data.item_tags)[1][self.item_keys].T.tocsr(), size
            ),
            FeatureEffects.from_amounts(popularity - popularity.mean(), size),
        ]
        user_rng, item_rng = rng.spawn(2)
        self.users = SampledVectors(ratings, [self.implicit], size, user_rng)
        self.items = SampledVectors(ratings.T.tocsr(), item_features, size, item_rng)
        self.noise = TYPICAL_NOISE
        self.users.noise_precisions /= self.noise

    def sweep(self, reflect: bool) -> float:
        """Draws everything once, and returns the sample's RMSE."""
        users, items = self.users, self.items
        items.draw_vectors(users, reflect)
        users.draw_vectors(items, reflect, keep_squares=True)
        in_parallel(SampledVectors.draw_prior, (users, items))

        draws = users.rng.chisquare(users.counts + NOISE_PRIOR_RATINGS)
        noise_precisions = draws / (users.squares + NOISE_PRIOR_RATINGS * self.noise)
        users.noise_precisions[:] = np.minimum(
            noise_precisions, MAX_RELATIVE_PRECISION / self.noise
        )
        self.noise = max(1 / float(noise_precisions.mean()), MIN_NOISE)
        return self.scale.std * float(np.sqrt(users.squares.sum() / len(users.values)))


class Average:
    """Sums over a chain's samples. Factors can rotate freely, so each is first rotated to match."""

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
        rotation = np.eye(len(self.prior_mean), dtype=np.float32)
        if self.count:
            left, _, right = np.linalg.svd((items.means.T @ self.items)[1:, 1:])
            rotation[1:, 1:] = left @ right
        self.count += 1
        self.noise += self.chain.noise
        self.users += users.means @ rotation
        self.items += items.means @ rotation
        self.item_squares += (items.vectors @ rotation) ** 2
        self.implicit += self.chain.implicit.effects @ rotation
        self.prior_mean += users.intercept.effects[0] @ rotation
        self.prior_covariance += rotation.T / users.prior.precisions @ rotation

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
            prior_mean=(self.prior_mean / self.count - centre).astype(np.float32),
            prior_precision=(self.noise * np.linalg.inv(self.prior_covariance)).astype(np.float32),
            implicit=for_items(self.implicit / self.count, chain.implicit.used),
            variances=for_items(variances.sum(axis=1)),
            variance_shape=shape.astype(np.float32),
        )
        return scorer, _scattered(users - centre, chain.user_keys, data.user_count)


def _matrix(data: TrainingData, rows: Mask, values: NDArray[Any]) -> sp.csr_array[Any]:
    """Users by items, with `values` for the chosen rows."""
    starts = np.searchsorted(data.users[rows], np.arange(data.user_count + 1, dtype=np.int32))
    shape = data.user_count, data.item_count
    return sp.csr_array((values, data.items[rows], starts.astype(np.int32)), shape)


def _scattered(rows: NDArray[Any], keys: Longs, count: int) -> Floats:
    every_row = np.zeros((count, *rows.shape[1:]), np.float32)
    every_row[keys] = rows
    return every_row


def fit_recency(scorer: RatingScorer, data: TrainingData) -> float:
    """How far a user's latest errors carry over to their next ratings, by a regression."""
    steady, moving = replace(scorer, recency=0.0), replace(scorer, recency=1.0)
    products, squares = 0.0, RECENCY_PENALTY
    for user in sample_users(np.diff(data.user_starts), 3, RECENCY_USERS):
        history = data.history(user)
        times = np.sort(history.ratings().times)
        if len(times) < 3 or times[0] == times[-1]:
            continue
        cut = times[-1 - latest_fifth(np.array(len(times)), RECENCY_RATINGS)]
        past, later = (history.select(r) for r in (history.times <= cut, history.times > cut))
        user_factors, later = steady.fold_in(past), later.ratings()
        shift = moving.fold_in(past).vector[0] - user_factors.vector[0]
        scores = steady.scores([user_factors], np.zeros_like(later.items), later.items, later.times)
        products += float(shift * (steady.standardised(later.values) - scores).sum())
        squares += float(shift**2 * len(scores))
    return min(max(products / squares, 0.0), MAX_RECENCY)
