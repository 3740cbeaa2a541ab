"""The rating model of a snapshot: fold a history in, and predict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints, Seconds
from app.data.feedback import History, Kind
from app.scoring.interval import Calibration, fill_estimates
from app.scoring.jit import kernel
from app.scoring.solve import dot, solve
from app.scoring.vectors import ItemVectors

UNKNOWN_ITEM = -1
TYPICAL_NOISE = 0.6  # variance of a standardised rating around its prediction
NOISE_PRIOR_RATINGS = 8.0  # a user's noise starts as if from this many typical ratings
RECENT_RATINGS = 25
RECENT_PRIOR_RATINGS = 10.0  # shrinks the mean of a few recent errors


class Scale(NamedTuple):
    """Models work on `(rating - mean) / spread`, and predictions are clipped to what was seen."""

    mean: float
    spread: float
    lowest: float
    highest: float


@dataclass(slots=True)
class Rater:
    """What fold-in found out about one user. `noise` is the variance that it left unexplained."""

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
    `prior_precision` in units of the noise. Its mean moves by the sum of the touched items'
    rows of `implicit`, over the root of their number.

    An item's factors have the variances `doubts[item] * doubt_shape`. They pull `x` towards zero,
    or a rarely rated item, whose factors have absorbed the user's rating, would count it twice.
    `recency` is the share of the user's latest errors that goes into `x[0]`, their bias.
    """

    scale: Scale
    vectors: ItemVectors
    prior_mean: Floats
    prior_precision: Floats
    implicit: Floats | None = None
    doubts: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    doubt_shape: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    recency: float = 0.0
    calibration: Calibration = field(default_factory=Calibration)

    def fold_in(self, history: History) -> Rater:
        rated, vector = history.ratings(), self.expected_vector(history)
        noise, recent_error = _fold_in(
            vector,
            self.prior_precision,
            self.vectors.base,
            self.vectors.factors,
            self.doubts,
            self.doubt_shape,
            rated.items,
            self.standardised(rated.values),
            rated.times,
            np.sort(rated.times)[-RECENT_RATINGS:] if self.recency else rated.times[:0],
        )
        if recent_error:
            vector[0] += self.recency * recent_error
        return Rater(vector, len(rated.items), noise)

    def expected_vector(self, history: History) -> Floats:
        """The prior's mean, given only which items the user touched."""
        vector = self.prior_mean.copy()
        if self.implicit is not None:
            touched = history.items
            if np.count_nonzero(history.kinds):
                touched = np.unique(touched[history.kinds != Kind.DISMISS])
            _add_touched(vector, self.implicit, touched)
        return vector

    def standardised(self, ratings: Floats) -> Floats:
        return (ratings - self.scale.mean) / self.scale.spread

    def list_terms(self, rater: Rater, time: int) -> tuple[Floats, Floats]:
        """The offsets and query for which `vectors.top` gives standardised ratings."""
        return self.vectors.base, rater.vector

    def scores(self, raters: Sequence[Rater], users: Ints, items: Ints, times: Seconds) -> Floats:
        """Standardised and unclipped, for each pair of `raters[user]` and item."""
        rows = self.vectors
        if len(raters) == 1:
            vectors = raters[0].vector[None]
        else:
            vectors = np.array([rater.vector for rater in raters], np.float32, ndmin=2)
        scores = np.empty(len(items), np.float32)
        _score(scores, rows.base, rows.factors, *self._unknown_item, vectors, users, items)
        return scores

    def predict(
        self, raters: Sequence[Rater], users: Ints, items: Ints, times: Seconds
    ) -> Estimates:
        estimates = np.empty((3, len(items)), np.float32)
        fill_estimates(
            estimates,
            self.scores(raters, users, items, times),
            np.array([(rater.noise, rater.count) for rater in raters], np.float32, ndmin=2),
            self.vectors.support,
            users,
            items,
            *self.scale,
            *self.calibration,
        )
        return Estimates(estimates[0], estimates[1], estimates[2])

    @cached_property
    def _unknown_item(self) -> tuple[float, Floats]:
        return float(self.vectors.untagged[0]), self.vectors.untagged[None, 1:]


@kernel
def _add_touched(vector: Floats, implicit: Floats, touched: Ints) -> None:
    weight = np.float32(1 / np.sqrt(max(len(touched), 1)))
    for item in touched:
        if item < len(implicit):
            for j in range(len(vector)):
                vector[j] += weight * implicit[item, j]


@kernel
def _fold_in(
    vector: Floats,
    precision: Floats,
    base: Floats,
    factors: Floats,
    doubts: Floats,
    doubt_shape: Floats,
    items: Ints,
    values: Floats,
    times: Seconds,
    latest_times: Seconds,
) -> tuple[float, float]:
    """Moves `vector` from the prior's mean to the posterior's. Gives the noise and recent error."""
    size, count = len(vector), len(items)
    matrix, step = precision.copy(), np.zeros(size, np.float32)
    weights, surprises = np.empty(count, np.float32), np.empty(count, np.float32)
    doubt = 0.0
    for n, item in enumerate(items):
        weights[n] = 1
        surprises[n] = values[n] - base[item] - dot(factors, item, vector, 0)
        doubt += doubts[item] if item < len(doubts) else 0.0
    for j in range(len(doubt_shape)):
        matrix[j, j] += doubt * doubt_shape[j]
        step[j] = -doubt * doubt_shape[j] * vector[j]
    solve(matrix, step, factors, items, weights, surprises)
    for j in range(size):
        vector[j] += step[j]

    squares, recent_errors, recent_mass = 0.0, 0.0, RECENT_PRIOR_RATINGS
    for n, item in enumerate(items):
        error = surprises[n] - dot(factors, item, step, 0)
        squares += surprises[n] * error  # unbiased, where the error's own square runs low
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
