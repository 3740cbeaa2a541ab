"""The parts of a ranker that are counted once, whatever its settings."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from app.data.arrays import Floats
from app.models.ranker_links import Pairs, Ridge
from app.models.tags import TAG_PENALTY, tag_matrix
from app.scoring.signals import Signals
from app.scoring.vectors import ItemVectors

RANK = 32
HEAD_FACTORS = 0.3  # links already say most of what the head's factors would
FEW_USERS = 5.0  # what so few users say about an item is half believed
FAINTEST = 0.05  # even a dislike shows what a user comes across
_SPARE_RANK, _POWER_STEPS = 8, 3
_TIME_SAMPLE = 10_000


class Parts:
    def __init__(self, signals: Signals, item_count: int) -> None:
        self.support = np.bincount(signals.items, minlength=item_count).astype(np.int32)
        self.usual_penalty = len(signals.items) ** 0.5
        self.popularity, self.trend = _popularity(signals, item_count)
        matrix = _matrix(signals, item_count)
        self.pairs = Pairs(signals, matrix)
        self.ridge = lru_cache(2)(partial(Ridge, self.pairs))
        # Unscaled, a bestseller would use up a factor of its own, and say nothing of its kind.
        matrix.data *= self.pairs.closeness[matrix.indices]
        self.factors = _factors(matrix, self.usual_penalty * float(np.mean(matrix.data**2)))
        self.factors *= (self.support / (self.support + FEW_USERS))[:, None]

    def vectors(self, popularity: float, factor_weight: float) -> ItemVectors:
        factors = self.factors * factor_weight**0.5
        factors[self.pairs.head] *= HEAD_FACTORS
        untagged = np.zeros(1 + factors.shape[1], np.float32)
        return ItemVectors(popularity * self.popularity, factors, self.support, untagged)

    def tag_rows(self, item_tags: Sequence[tuple[str, ...]]) -> tuple[list[str], Floats]:
        """Each tag's mean factors, at full weight: a new item has no links, and no popularity."""
        learned = np.flatnonzero(self.support)
        names, marks = tag_matrix([item_tags[item] for item in learned.tolist()])
        means = marks.T @ self.factors[learned] / (marks.sum(axis=0)[:, None] + TAG_PENALTY)
        return names, np.pad(means, ((0, 0), (1, 0))).astype(np.float32)


def _matrix(signals: Signals, item_count: int) -> "sp.csr_array[np.float32]":
    """Users by items, with a mean square of 1. Each row of a busy user counts a little less."""
    lengths = np.diff(signals.starts)
    weights = np.maximum(signals.weights, FAINTEST)
    weights *= np.repeat(((lengths + 5.0) ** -0.125).astype(np.float32), lengths)
    weights /= np.sqrt(np.mean(weights**2, dtype=np.float64))
    starts = signals.starts.astype(np.int32)
    return sp.csr_array((weights, signals.items, starts), (len(lengths), item_count))


def _popularity(signals: Signals, item_count: int) -> tuple[Floats, Floats]:
    """Recent liking with a peak of 1, and how recent each item's use is, with 1 as usual."""
    moments = np.sort(signals.times[:: len(signals.times) // _TIME_SAMPLE + 1])
    moments = moments[:: len(moments) // 100 + 1]
    later_share = np.linspace(1, 0, len(moments) + 1, dtype=np.float32)
    recent = (0.1 + np.exp(-5 * later_share))[np.searchsorted(moments, signals.times, "right")]
    recent /= recent.mean(dtype=np.float64)
    counts = np.bincount(signals.items, minlength=item_count)
    trend = (np.bincount(signals.items, recent, item_count) + 10) / (counts + 10)
    recent *= signals.weights * np.abs(signals.weights)
    liking = np.bincount(signals.items, recent, item_count)
    return (liking / (np.abs(liking).max() or 1)).astype(np.float32), trend.astype(np.float32)


def _factors(matrix: "sp.csr_array[np.float32]", penalty: float) -> Floats:
    """`V` such that `V Vᵀ` is the low-rank part of the ridge from the matrix to itself."""
    shape = matrix.shape[1], min(RANK + _SPARE_RANK, matrix.shape[1])
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_POWER_STEPS):
        basis = scipy.linalg.qr(matrix.T @ (matrix @ basis), mode="economic")[0]
    users = matrix @ basis
    squares, turn = np.linalg.eigh(users.T @ users)
    squares, turn = np.maximum(squares[-RANK:], 0), turn[:, -RANK:]
    factors: Floats = basis @ (turn * np.sqrt(squares / (squares + penalty)))
    return factors
