"""timeSVD++: SVD++ with users and items that change."""

from dataclasses import fields

import numpy as np
from pydantic import Field

from app.data.arrays import Floats, Ints, Seconds
from app.data.feedback import TrainingData
from app.models.factors import prior_of
from app.models.sgd import Descent
from app.models.sgd_steps import Drift, Side
from app.models.svdpp import ImplicitDescent, SVDpp
from app.scoring.drift import DAY, DriftingScorer, offsets_of, periods_of
from app.scoring.lanes import padded_zeros
from app.scoring.ratings import RatingScorer

# A passing bias shrinks as if it had this many more ratings that showed none.
PERIOD_PENALTY = 100.0
DAY_PENALTY = 10.0


class TimeSVDpp(SVDpp):
    """`SVDpp`, with these changes at time `t` (Koren 2009):

    - `b_i` gains a bias for the period that `t` is in;
    - `b_u` and `p_u` gain a slope times `sign(d) |d|^0.4`, `d` being `t` less the user's mean time;
    - `b_u` gains a bias for the day of `t`.

    A time outside the data gets the nearest period, and the drift of the user's nearest rating.
    Without timestamps this is `SVDpp`.
    """

    periods: int = Field(
        10, ge=1, le=100, description="Spans of time in each of which an item has its own bias."
    )

    def start(self, data: TrainingData) -> Descent:
        if self.kept_ratings(data).times.any():
            return _DriftingDescent(self, data)
        return super().start(data)


class _DriftingDescent(ImplicitDescent):
    drift: Drift

    def __init__(self, model: TimeSVDpp, data: TrainingData) -> None:
        super().__init__(model, data)
        ratings, sources = self.ratings, self.blocks.sources
        self.period_starts = _period_starts(ratings.times, model.periods)
        self.period_slots = (len(self.period_starts) + 1) * data.item_count
        slots = np.empty((len(ratings), 2), np.int32)
        periods = periods_of(ratings.times, self.period_starts).astype(np.int32)
        slots[:, 0] = (periods * data.item_count + ratings.items)[sources]
        slots[:, 1] = self.period_slots + _user_days(ratings)[sources]

        effects = np.zeros((slots[:, 1].max() + 1, 2), np.float32)
        np.add.at(effects[:, 1], slots.ravel(), np.float32(1))
        effects[:, 1] = 1 / np.maximum(effects[:, 1], 1)
        effects[: self.period_slots, 1] *= PERIOD_PENALTY
        effects[self.period_slots :, 1] *= DAY_PENALTY
        slopes = Side(padded_zeros(data.user_count, model.factors), np.zeros_like(self.users.terms))
        self.drift = Drift(slopes, _offsets(ratings)[sources], slots, effects)
        self.learned += [*slopes, effects]

    def scorer(self, squared_error: float) -> RatingScorer:
        steady = super().scorer(squared_error)
        biases = self.drift.effects[: self.period_slots, 0]
        return DriftingScorer(
            **{field.name: getattr(steady, field.name) for field in fields(steady)},
            period_starts=self.period_starts,
            period_biases=biases.reshape(-1, self.ratings.item_count).copy(),
            slope_precision=prior_of(
                self.trained(self.drift.slopes), self.user_counts, squared_error
            )[1],
            day_precision=DAY_PENALTY,
        )


def _period_starts(times: Seconds, periods: int) -> Seconds:
    """Periods hold equal numbers of ratings, and the first starts just after the undated ones."""
    later = np.quantile(times[times > 0], np.arange(1, periods) / periods, method="lower")
    return np.unique(np.append(later, 1)).astype(np.uint32)


def _offsets(ratings: TrainingData) -> Floats:
    dated = np.bincount(ratings.users, ratings.times > 0)
    middles = np.bincount(ratings.users, ratings.times) / np.maximum(dated, 1)
    return offsets_of(ratings.times, middles[ratings.users])


def _user_days(ratings: TrainingData) -> Ints:
    """Numbers each row's pair of user and day."""
    pairs = ratings.users.astype(np.int64) << 16 | ratings.times // DAY
    order = np.argsort(pairs)
    pairs.sort()
    numbers = np.zeros(len(pairs), np.int32)
    numbers[order[1:]] = np.cumsum(pairs[1:] != pairs[:-1], dtype=np.int32)
    return numbers
