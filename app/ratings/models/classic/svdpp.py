"""SVD++, where the items that a user touched say something about them, and timeSVD++."""

from dataclasses import fields, replace

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from app.data.aliases import Floats, Ints, Longs, Seconds
from app.data.feedback import TrainingData, shows_interest
from app.kernels.jit import in_parallel, kernel
from app.kernels.simd import LANES, add_scaled, load, padded_zeros, store, zeros
from app.ratings.drift import DAY, DriftingScorer, offsets_of, periods_of
from app.ratings.models.classic.factors import prior_of
from app.ratings.models.classic.sgd import Descent, SGDModel
from app.ratings.models.classic.sgd_kernels import Blocks, Drift, Embeddings
from app.ratings.scorer import RatingScorer

IMPLICIT_PENALTY = 30.0  # on each `y_j`, in units of one squared error; a guess


class SVDpp(SGDModel):
    """`rating = mean + b_u + b_i + (p_u + Σ y_j / √n) · q_i` (Koren 2008).

    `j` runs over the `n` items that the user rated, viewed, clicked or bought. The whole bracket
    takes the steps of `BiasSVD`, with the penalty on `p_u` alone. Then each user moves their
    `y_j` once, so an epoch is linear in the rows. An unknown user is the average user, and an
    unknown item is the average of the items with its tags.
    """

    def start(self, data: TrainingData) -> Descent:
        return ImplicitDescent(self, data)


class ImplicitDescent(Descent):
    """Users' vectors hold the whole bracket, and `centres` its sum over `y`."""

    user_moves = 2  # `p_u`, and the sum
    centres: Floats

    def __init__(self, model: SGDModel, data: TrainingData) -> None:
        super().__init__(model, data)
        self.starts, self.touched = _touched(data)
        self.implicit = padded_zeros(data.item_count, model.factors)
        self.centres = padded_zeros(data.user_count, model.factors)
        self.duals = padded_zeros(data.user_count, model.factors)
        self.learned += [self.implicit, self.centres]

    def learn(self, blocks: Blocks, epoch: int) -> float:
        rmse = super().learn(blocks, epoch)
        lists = self.user_counts, self.starts, self.touched
        state = self.users.vectors, self.centres, self.duals, self.implicit
        in_parallel(
            lambda k: update_implicit(*lists, *state, k), range(0, self.model.factors, LANES)
        )
        return rmse

    def scorer(self, squared_error: float) -> RatingScorer:
        implicit = np.pad(self.implicit[:, : self.model.factors], ((0, 0), (0, 1)))
        return replace(super().scorer(squared_error), implicit=implicit)


def _touched(data: TrainingData) -> tuple[Longs, Ints]:
    """Where each user's items start, and the items, each once for a user."""
    if not data.has_events:
        return data.user_starts, data.items
    marks = shows_interest(data.kinds), data.items, data.user_starts
    matrix = sp.csr_array(marks, shape=(data.user_count, data.item_count), copy=True)
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)


@kernel
def update_implicit(
    counts: Longs,
    starts: Longs,
    touched: Ints,
    vectors: Floats,
    centres: Floats,
    duals: Floats,
    implicit: Floats,
    k: int,
) -> None:
    """Moves `y`, in the lanes from column `k`, to explain users' vectors by what they touched.

    It is one pass of dual coordinate descent on `Σ √count |p_u|² + IMPLICIT_PENALTY Σ |y_j|²`.
    Each user's step is exact, so it needs no learning rate and cannot diverge.
    """
    assert implicit.shape[1] - k >= LANES  # lets the compiler drop its checks for a row's end
    for user in range(len(counts)):
        if not counts[user]:
            continue
        items = touched[starts[user] : starts[user + 1]]
        norm, slack = 1 / np.sqrt(len(items)), 1 / np.sqrt(counts[user])
        summed = zeros()
        for item in items:
            summed = add_scaled(summed, 1, load(implicit, item, k))
        vector, dual = load(vectors, user, k), load(duals, user, k)
        gap = add_scaled(add_scaled(vector, -norm, summed), -slack, dual)
        step = 1 / (slack + 1 / IMPLICIT_PENALTY)
        dual = add_scaled(dual, step, gap)
        store(duals, user, k, dual)
        store(centres, user, k, add_scaled(vector, -slack, dual))
        share = np.float32(step * norm / IMPLICIT_PENALTY)
        for item in items:
            store(implicit, item, k, add_scaled(load(implicit, item, k), share, gap))


# Guesses. A period's or a day's bias shrinks as if it had this many more ratings that showed none.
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
        slopes = Embeddings(
            padded_zeros(data.user_count, model.factors), np.zeros_like(self.users.terms)
        )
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
