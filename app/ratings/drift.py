"""The rating model of `time-svdpp`, whose users and items change with time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from app.data.aliases import Doubles, Floats, Ints, Longs, Seconds
from app.data.feedback import History, is_rating
from app.kernels.solve import solve
from app.ratings.scorer import RatingScorer, UserFactors

DAY = 86_400
YEAR = 365 * DAY
DRIFT_POWER = 0.4  # from Koren 2009
MAX_OFFSET = 2.0  # a wrong date, decades off, must not outweigh all the others


def offsets_of(times: Seconds | Doubles, middles: ArrayLike) -> Floats:
    """How far a user has drifted from their mean time. An undated row has not."""
    years = np.where(times, times - np.asarray(middles, np.float64), 0).astype(np.float32) / YEAR
    offsets: Floats = np.sign(years) * np.minimum(np.abs(years) ** DRIFT_POWER, MAX_OFFSET)
    return offsets


def periods_of(times: Seconds, period_starts: Seconds) -> Longs:
    """Period 0 is for undated rows. The first and last of the others have no outer limit."""
    return np.searchsorted(period_starts, times, side="right")


@dataclass(slots=True, kw_only=True)
class DriftingUserFactors(UserFactors):
    """`span` is the first, mean and last time of the ratings, and `days` is sorted."""

    slope: Floats
    span: tuple[float, float, float]
    days: Seconds
    day_biases: Floats

    def changes(self, times: Seconds) -> tuple[Floats, Floats]:
        """The offset and the day's bias at each time. Drift stops where the ratings do."""
        first, middle, last = self.span
        offsets = offsets_of(np.clip(times, first, last) * (times > 0), middle)
        places = np.searchsorted(self.days[:-1], times // DAY)
        return offsets, self.day_biases[places] * (self.days[places] == times // DAY)


@dataclass(kw_only=True)
class DriftingScorer(RatingScorer):
    """Adds the item's bias in the period, the user's on the day, and `offset * slope · factors`."""

    period_starts: Seconds
    period_biases: Floats  # periods by trained items
    slope_precision: Floats
    day_precision: float

    def fold_in(self, history: History) -> UserFactors:
        rated = history.ratings()
        if not len(rated.items):
            return super().fold_in(history)
        dated = rated.times[rated.times > 0]
        span = np.array([dated.min(), dated.mean(), dated.max()]) if len(dated) else np.zeros(3)
        offsets = offsets_of(rated.times, span[1])
        days, day_of_row = np.unique(rated.times // DAY, return_inverse=True)
        factors = self.vectors.factors[rated.items]
        periodic = self._period_biases(rated.items, rated.times)
        targets = self.standardised(rated.values) - self.vectors.base[rated.items] - periodic
        targets -= factors @ self.expected_vector(history)
        slope, day_biases = self._solve(factors, offsets, day_of_row, targets)

        # Without what time explains, the ratings are those of a user who never changes.
        passing = periodic + offsets * (factors @ slope) + day_biases[day_of_row]
        values = history.values.copy()
        values[is_rating(history.kinds)] -= self.scale.std * passing
        steady = super().fold_in(history._replace(values=values))
        found = {field.name: getattr(steady, field.name) for field in fields(steady)}
        first, middle, last = span.tolist()
        return DriftingUserFactors(
            **found, slope=slope, span=(first, middle, last), days=days, day_biases=day_biases
        )

    def list_terms(self, user_factors: UserFactors, time: int) -> tuple[Floats, Floats]:
        base, query = super().list_terms(user_factors, time)
        times = np.array([time], np.uint32)
        periodic = self.period_biases[periods_of(times, self.period_starts)[0]]
        base = base.copy()
        base[: len(periodic)] += periodic
        if isinstance(user_factors, DriftingUserFactors):
            offset, day_bias = user_factors.changes(times)
            base += day_bias
            query = query + offset * user_factors.slope
        return base, query

    def scores(
        self, users_factors: Sequence[UserFactors], users: Ints, items: Ints, times: Seconds
    ) -> Floats:
        scores = super().scores(users_factors, users, items, times)
        scores += self._period_biases(items, times)
        factors = self.vectors.factors[items]
        factors[items < 0] = self.vectors.untagged[1:]
        order = np.argsort(users)
        edges = np.searchsorted(users[order], np.arange(1, len(users_factors)))
        for user_factors, pairs in zip(users_factors, np.split(order, edges), strict=False):
            if isinstance(user_factors, DriftingUserFactors):
                offsets, day_biases = user_factors.changes(times[pairs])
                scores[pairs] += offsets * (factors[pairs] @ user_factors.slope) + day_biases
        return scores

    def _period_biases(self, items: Ints, times: Seconds) -> Floats:
        trained = (items >= 0) & (items < self.period_biases.shape[1])
        biases: Floats = self.period_biases[periods_of(times, self.period_starts), items * trained]
        biases[~trained] = 0
        return biases

    def _solve(
        self, factors: Floats, offsets: Floats, day_of_row: Longs, targets: Floats
    ) -> tuple[Floats, Floats]:
        """The slope and the days' biases, found jointly with the user's vector.

        The biases are eliminated first: each day's sum becomes one row with a negative weight.
        """
        size = factors.shape[1]
        rows = np.column_stack([factors, offsets[:, None] * factors, targets])
        counts = np.bincount(day_of_row)
        sums = np.add.reduceat(rows[np.argsort(day_of_row)], np.cumsum(counts) - counts)
        shrink = (1 / (counts + self.day_precision)).astype(np.float32)
        rows, weights = np.vstack([rows, sums]), np.append(np.ones_like(targets), -shrink)
        matrix, vector = np.zeros((2 * size, 2 * size), np.float32), np.zeros(2 * size, np.float32)
        matrix[:size, :size], matrix[size:, size:] = self.prior_precision, self.slope_precision
        everyone = np.arange(len(rows), dtype=np.int32)
        solve(matrix, vector, rows[:, :-1].copy(), everyone, weights, weights * rows[:, -1])
        return vector[size:], shrink * (sums[:, -1] - sums[:, :-1] @ vector)
