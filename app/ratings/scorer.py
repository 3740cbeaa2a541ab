"""The rating model of a snapshot: fold a history in, and predict ratings with an interval."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.data.aliases import Floats, Ints, Seconds
from app.data.feedback import History, shows_interest
from app.kernels.jit import kernel
from app.kernels.solve import dot, solve
from app.ratings.vectors import ItemVectors

UNKNOWN_ITEM = -1
COVERAGE = 0.8  # the share of real ratings that an interval should hold
# These four are guesses.
TYPICAL_NOISE = 0.6  # the variance of a standardised rating around its prediction
NOISE_PRIOR_RATINGS = 8.0  # a user's noise starts as if from this many typical ratings
RECENT_RATINGS = 25  # a user's recent error is a weighted mean over this many
RECENT_PRIOR_RATINGS = 10.0  # it shrinks as if there were this many more errors of zero


class Calibration(NamedTuple):
    """The square of the interval's half width, in standardised units, is the sum of these terms.

    `erratic` multiplies the user's own noise, and `new_user` and `new_item` are divided by the
    root of one more than the number of their ratings. The defaults are guesses; training fits them.
    """

    floor: float = 0.1
    erratic: float = 1.35
    new_user: float = 0.4
    new_item: float = 0.5


class Standardisation(NamedTuple):
    """Models work on `(rating - mean) / std`, and predictions are clipped to what was seen."""

    mean: float
    std: float
    lowest: float
    highest: float


@dataclass(slots=True)
class UserFactors:
    """One user, folded in from `count` ratings. `noise` is the variance left unexplained."""

    vector: Floats
    count: int
    noise: float = TYPICAL_NOISE


class Estimates(NamedTuple):
    ratings: Floats
    lows: Floats
    highs: Floats


@dataclass
class RatingScorer:
    """A standardised rating is `base + factors · x`, where fold-in solves the user's vector `x`.

    A user bias is a column of ones in the factors. The prior over `x` is normal, with
    `prior_precision` in units of the noise. Which items the user touched shifts the prior's mean,
    by the sum of their rows of `implicit` over the root of their number.

    A rarely rated item's factors were largely fitted to this very user's rating, so fold-in trusts
    them less: they are uncertain by `variances[item] * variance_shape`.
    `recency` is the share of the user's latest errors that goes into `x[0]`, their bias.
    """

    scale: Standardisation
    vectors: ItemVectors
    prior_mean: Floats
    prior_precision: Floats
    implicit: Floats | None = None
    variances: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    variance_shape: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    recency: float = 0.0
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def has_factors(self) -> bool:
        """Whether users differ by more than a bias, which leaves the order of items alone."""
        return len(self.prior_mean) > 1

    def fold_in(self, history: History) -> UserFactors:
        rated, vector = history.ratings(), self.expected_vector(history)
        noise, recent_error = _fold_in(
            vector,
            self.prior_precision,
            self.vectors.base,
            self.vectors.factors,
            self.variances,
            self.variance_shape,
            rated.items,
            self.standardised(rated.values),
            rated.times,
            np.sort(rated.times)[-RECENT_RATINGS:] if self.recency else rated.times[:0],
        )
        if recent_error:
            vector[0] += self.recency * recent_error
        return UserFactors(vector, len(rated.items), noise)

    def expected_vector(self, history: History) -> Floats:
        """The prior's mean, given only which items the user touched."""
        vector = self.prior_mean.copy()
        if self.implicit is not None:
            touched = history.items
            if history.has_events:
                touched = np.unique(touched[shows_interest(history.kinds)])
            trained = touched[touched < len(self.implicit)]
            vector += self.implicit.take(trained, axis=0).sum(axis=0) / max(len(touched), 1) ** 0.5
        return vector

    def standardised(self, ratings: Floats) -> Floats:
        return (ratings - self.scale.mean) / self.scale.std

    def list_terms(self, user_factors: UserFactors, time: int) -> tuple[Floats, Floats]:
        """The offsets and query for which `vectors.top` gives standardised ratings."""
        return self.vectors.base, user_factors.vector

    def scores(
        self, users_factors: Sequence[UserFactors], users: Ints, items: Ints, times: Seconds
    ) -> Floats:
        """Standardised and unclipped, for each pair of `users_factors[user]` and item."""
        rows = self.vectors
        vectors = np.array([user.vector for user in users_factors], np.float32, ndmin=2)
        scores = np.empty(len(items), np.float32)
        _score(scores, rows.base, rows.factors, *self._unknown_item, vectors, users, items)
        return scores

    def predict(
        self, users_factors: Sequence[UserFactors], users: Ints, items: Ints, times: Seconds
    ) -> Estimates:
        estimates = np.empty((3, len(items)), np.float32)
        _fill_estimates(
            estimates,
            self.scores(users_factors, users, items, times),
            np.array([(user.noise, user.count) for user in users_factors], np.float32, ndmin=2),
            self.vectors.support,
            users,
            items,
            (*self.scale,),
            (*self.calibration,),
        )
        return Estimates(estimates[0], estimates[1], estimates[2])

    @cached_property
    def _unknown_item(self) -> tuple[float, Floats]:
        return float(self.vectors.untagged[0]), self.vectors.untagged[None, 1:]


@dataclass(kw_only=True)
class ProjectingScorer(RatingScorer):
    """The factors are singular vectors, and fold-in projects a user's row of the matrix on them.

    Their last column is ones, for the user's bias: the mean of what the items' biases leave,
    shrunk by `bias_penalty`. It is None for the raw matrix, which has no biases.
    """

    bias_penalty: float | None

    def fold_in(self, history: History) -> UserFactors:
        rated = history.ratings()
        user_factors = super().fold_in(history)
        if not user_factors.count:
            return user_factors
        rest = self.standardised(rated.values) - self.vectors.base[rated.items]
        bias = 0.0 if self.bias_penalty is None else rest.sum() / (len(rest) + self.bias_penalty)
        vector = (rest - np.float32(bias)) @ self.vectors.factors[rated.items]
        vector[-1] = bias
        return replace(user_factors, vector=vector)


@kernel
def _fold_in(
    vector: Floats,
    precision: Floats,
    base: Floats,
    factors: Floats,
    variances: Floats,
    variance_shape: Floats,
    items: Ints,
    values: Floats,
    times: Seconds,
    latest_times: Seconds,
) -> tuple[float, float]:
    """Moves `vector` from the prior's mean to the posterior's. Gives the noise and recent error."""
    size, count = len(vector), len(items)
    matrix, step = precision.copy(), np.zeros(size, np.float32)
    weights, residuals = np.empty(count, np.float32), np.empty(count, np.float32)
    total_variance = 0.0
    for n, item in enumerate(items):
        weights[n] = 1
        residuals[n] = values[n] - base[item] - dot(factors, item, vector, 0)
        total_variance += variances[item] if item < len(variances) else 0.0
    for j in range(len(variance_shape)):
        matrix[j, j] += total_variance * variance_shape[j]
        step[j] = -total_variance * variance_shape[j] * vector[j]
    solve(matrix, step, factors, items, weights, residuals)
    for j in range(size):
        vector[j] += step[j]

    squares, recent_errors, recent_mass = 0.0, 0.0, RECENT_PRIOR_RATINGS
    for n, item in enumerate(items):
        error = residuals[n] - dot(factors, item, step, 0)
        squares += residuals[n] * error  # the error's own square would understate the noise
        if len(latest_times) and times[n] > latest_times[0]:
            earlier = 0
            for time in latest_times:
                earlier += time < times[n]
            recent_errors += error * earlier / len(latest_times)
            recent_mass += earlier / len(latest_times)
    noise = (max(squares, 0) + NOISE_PRIOR_RATINGS * TYPICAL_NOISE) / (count + NOISE_PRIOR_RATINGS)
    return noise, recent_errors / recent_mass


@kernel
def _score(
    scores: Floats,
    base: Floats,
    factors: Floats,
    unknown_base: float,
    unknown_factors: Floats,
    vectors: Floats,
    users: Ints,
    items: Ints,
) -> None:
    for n in range(len(items)):
        if items[n] == UNKNOWN_ITEM:
            scores[n] = unknown_base + dot(unknown_factors, 0, vectors, users[n])
        else:
            scores[n] = base[items[n]] + dot(factors, items[n], vectors, users[n])


@kernel
def _fill_estimates(
    estimates: Floats,
    scores: Floats,
    user_stats: Floats,
    support: Ints,
    users: Ints,
    items: Ints,
    scale: tuple[float, ...],
    calibration: tuple[float, ...],
) -> None:
    """Rows of ratings, lows and highs. `user_stats` has each user's noise and count of ratings."""
    mean, std, lowest, highest = scale
    floor, erratic, new_user, new_item = calibration
    for n in range(len(items)):
        noise, user_ratings = user_stats[users[n], 0], user_stats[users[n], 1]
        item_ratings = 0 if items[n] < 0 else support[items[n]]
        novelty = new_user / np.sqrt(1.0 + user_ratings) + new_item / np.sqrt(1.0 + item_ratings)
        half_width = std * np.sqrt(floor + erratic * noise + novelty)
        rating = min(max(mean + std * scores[n], lowest), highest)
        estimates[0, n] = rating
        estimates[1, n] = max(rating - half_width, lowest)
        estimates[2, n] = min(rating + half_width, highest)
