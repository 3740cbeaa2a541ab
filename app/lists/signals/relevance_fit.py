"""Fitting the list ranker, and choosing its settings on held-out feedback."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict, Field

from app.data.aliases import Doubles, Floats, Progress, quiet
from app.data.feedback import TrainingData, is_rating
from app.data.metrics import ndcg
from app.data.splits import latest_fifth, sample_users
from app.lists.signals.links_fit import Cooccurrence, Ridge
from app.lists.signals.popularity import recent_popularity
from app.lists.signals.relevance import Links, Ranker
from app.lists.signals.weights import Grading, Signals, signals_of
from app.ratings.models.base import scale_of
from app.ratings.models.tags import TAG_PENALTY, tag_matrix
from app.ratings.vectors import ItemVectors

# The constants of this file, those within formulas too, are guesses.
RANK = 32
HEAD_FACTORS = 0.3  # links already say most of what the head's factors would
FEW_USERS = 5.0  # what so few users say about an item is half believed
FAINTEST = 0.05  # even a dislike shows what a user comes across
_SPARE_RANK, _POWER_STEPS = 8, 3


class Parts:
    """What is counted once, whatever the settings."""

    def __init__(self, signals: Signals, item_count: int) -> None:
        self.support = np.bincount(signals.items, minlength=item_count).astype(np.int32)
        self.usual_penalty = len(signals.items) ** 0.5
        self.popularity, self.trend = recent_popularity(signals, item_count)
        matrix = _matrix(signals, item_count)
        self.pairs = Cooccurrence(signals, matrix)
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


MIN_VALIDATION_USERS, MAX_VALIDATION_USERS, MAX_VALIDATION_ROWS = 30, 3000, 150_000
VALIDATION_LIST_LENGTH = 30  # longer than most lists, which steadies the score
LOW_STDS = 2.5  # this far below the mean, a rating is as bad as the lowest

# The values that each setting may take, in the order in which the settings are chosen.
LADDERS: dict[str, list[float]] = {
    "penalty": [0.04, 0.1, 0.25, 0.6, 1.3, 3, 7],
    "recency": [0, 0.8, 0.92, 0.98],
    "sequence": [0, 0.12, 0.3, 0.6, 0.9],
    "trend": [0, 0.5, 1, 2],
    "novelty": [-0.15, 0, 0.1, 0.2],
    "tail": [0.4, 1, 2],
    "factors": [0.3, 1, 3],
    "popularity": [0.03, 0.15, 0.4, 0.8],
}
NEED_ORDER = ("recency", "sequence", "trend")


class RankerSettings(BaseModel):
    """Links from a ridge regression of items on items (EASE, Steck 2019), beside factors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    penalty: float = Field(1.3, ge=0.01, description="Ridge penalty, over the root of the rows.")
    recency: float = Field(0.0, ge=0, lt=1, description="Share of a weight that fades with age.")
    sequence: float = Field(0.0, ge=0, lt=1, description="Share of links from what came next.")
    trend: float = Field(0.0, ge=0, le=4, description="How much links favour items used lately.")
    novelty: float = Field(0.0, ge=-1, le=1, description="How much links favour rarer items.")
    tail: float = Field(1.0, ge=0, le=100, description="Weight of the links of rare items.")
    factors: float = Field(1.0, ge=0, le=100, description="Weight of the factors.")
    popularity: float = Field(0.03, gt=0, le=100, description="Weight of popularity.")


def fit_ranker(data: TrainingData, settings: RankerSettings, progress: Progress = quiet) -> Ranker:
    if not len(data):
        return Ranker.by_popularity(np.zeros(data.item_count, np.float32))
    progress("fitting lists", 0)
    grading = _grading(data)
    parts = Parts(signals_of(data.rows, data.user_starts, grading), data.item_count)
    progress("fitting lists", 0.6)
    ranker = _assemble(parts, settings)
    ranker.grading = grading
    ranker.vectors.tag_names, ranker.vectors.tag_rows = parts.tag_rows(data.item_tags)
    progress("fitting lists", 1)
    return ranker


def choose_settings(data: TrainingData, progress: Progress = quiet) -> RankerSettings:
    """Moves one setting at a time along its ladder, for as long as lists clearly improve."""
    stage, best = "choosing list settings", RankerSettings()
    progress(stage, 0)
    validation = _Validation(signals_of(data.rows, data.user_starts, _grading(data)))
    if len(validation.wanted) < MIN_VALIDATION_USERS:
        return best
    parts = Parts(validation.known, data.item_count)
    best_scores = validation.scores(_assemble(parts, best))
    for done, (name, ladder) in enumerate(LADDERS.items(), 1):
        progress(stage, done / (len(LADDERS) + 1))
        if name in NEED_ORDER and not parts.pairs.is_ordered:
            continue
        start = ladder.index(getattr(best, name))
        for values in (ladder[start + 1 :], ladder[:start][::-1]):
            for value in values:
                settings = best.model_copy(update={name: float(value)})
                scores = validation.scores(_assemble(parts, settings))
                gains = scores - best_scores
                if gains.mean() > gains.std() / len(gains) ** 0.5:
                    best, best_scores = settings, scores
                elif gains.mean() <= 0:
                    break
            if getattr(best, name) != ladder[start]:
                break
    progress(stage, 1)
    return best


def _grading(data: TrainingData) -> Grading:
    ratings = data.values[is_rating(data.kinds)]
    if not len(ratings):
        return Grading()
    mean, std, lowest, highest = scale_of(ratings)
    return Grading(max(lowest, mean - LOW_STDS * std), min(mean, highest), std)


def _assemble(parts: Parts, settings: RankerSettings) -> Ranker:
    ridge = parts.ridge(settings.penalty * parts.usual_penalty)
    links = ridge.links(settings.sequence, settings.tail)
    rarity = (parts.support[parts.pairs.head].mean() + 5) / (parts.support + 5)
    favour = (parts.trend**settings.trend * rarity**settings.novelty).astype(np.float32)
    weights = links.data * favour[links.indices]
    return Ranker(
        parts.vectors(settings.popularity, settings.factors),
        Links(links.indptr.astype(np.int64), links.indices.astype(np.int32), weights),
        recency=settings.recency,
    )


class _Validation:
    """Hides the latest fifth of some users' items: a random fifth, where times are equal."""

    def __init__(self, signals: Signals) -> None:
        starts, items, weights = signals.starts, signals.items, signals.weights
        lengths = np.diff(starts)
        validation_users = sample_users(lengths, 2, MAX_VALIDATION_USERS)
        validation_users = validation_users[
            np.cumsum(lengths[validation_users]) <= MAX_VALIDATION_ROWS
        ]
        hidden = np.zeros_like(lengths)
        hidden[validation_users] = latest_fifth(lengths[validation_users])

        # Liked is at least the usual weight: purchases among views, or views where all are views.
        positive = weights > 0
        liked_from = 0.99 * weights[positive].sum(dtype=float) / max(positive.sum(), 1)
        shown = np.ones(len(items), np.bool_)
        self.wanted = {}
        for user in validation_users.tolist():
            rows = slice(starts[user], starts[user] + hidden[user])
            shown[rows] = False
            later = signals.ages[rows.stop : starts[user + 1]]
            later[:] = np.maximum(later - hidden[user], 0)
            if len(liked := items[rows][weights[rows] > liked_from]):
                self.wanted[user] = set(liked.tolist())
        shown_starts = starts - np.append(0, np.cumsum(hidden))
        self.known = Signals(
            shown_starts, items[shown], weights[shown], signals.ages[shown], signals.times[shown]
        )

    def scores(self, ranker: Ranker) -> Doubles:
        """The NDCG of each validation user's list."""
        starts, items, weights, ages, _ = self.known
        hits = np.zeros((len(self.wanted), VALIDATION_LIST_LENGTH))
        for user_hits, (user, wanted) in zip(hits, self.wanted.items(), strict=True):
            rows = slice(starts[user], starts[user + 1])
            eligible = np.ones(len(ranker.vectors.base), np.bool_)
            eligible[items[rows]] = False
            taste = ranker.taste_for(items[rows], weights[rows], ages[rows])
            listed = ranker.top(taste, eligible, VALIDATION_LIST_LENGTH)[0].tolist()
            user_hits[: len(listed)] = [item in wanted for item in listed]
        counts = np.array([len(wanted) for wanted in self.wanted.values()])
        return ndcg(hits, np.arange(VALIDATION_LIST_LENGTH) < counts[:, None])
