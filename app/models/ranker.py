"""Fitting the list ranker, and choosing its settings on held-out feedback."""

from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.data.arrays import Doubles
from app.data.feedback import TrainingData
from app.data.progress import Progress, quiet
from app.models.base import scale_of
from app.models.ranker_parts import Parts
from app.scoring.relevance import Links, Ranker
from app.scoring.signals import Grading, Signals, signals_of

FEWEST_JUDGES, MOST_JUDGES, MOST_JUDGED_ROWS = 30, 3000, 150_000
JUDGED_LENGTH = 30  # longer than most lists, which steadies the score
LOW_SPREADS = 2.5  # this far below the mean, a rating is as bad as the lowest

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

    grid: ClassVar[dict[str, list[Any]]] = {"penalty": [0.6, 1.3, 3], "recency": [0, 0.9]}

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
    trial = _Trial(signals_of(data.rows, data.user_starts, _grading(data)))
    if len(trial.wanted) < FEWEST_JUDGES:
        return best
    parts = Parts(trial.known, data.item_count)
    best_scores = trial.scores(_assemble(parts, best))
    for done, (name, ladder) in enumerate(LADDERS.items(), 1):
        progress(stage, done / (len(LADDERS) + 1))
        if name in NEED_ORDER and not parts.pairs.is_ordered:
            continue
        start = ladder.index(getattr(best, name))
        for values in (ladder[start + 1 :], ladder[:start][::-1]):
            for value in values:
                settings = best.model_copy(update={name: float(value)})
                scores = trial.scores(_assemble(parts, settings))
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
    ratings = data.values[data.kinds == 0]
    if not len(ratings):
        return Grading()
    mean, spread, lowest, highest = scale_of(ratings)
    return Grading(max(lowest, mean - LOW_SPREADS * spread), min(mean, highest), spread)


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


class _Trial:
    """Hides the latest fifth of some users' items: a random fifth, where times are equal."""

    def __init__(self, signals: Signals) -> None:
        starts, items, weights = signals.starts, signals.items, signals.weights
        lengths = np.diff(starts)
        judges = np.random.default_rng(0).permutation(np.flatnonzero(lengths > 1))[:MOST_JUDGES]
        judges = judges[np.cumsum(lengths[judges]) <= MOST_JUDGED_ROWS]
        hidden = np.zeros_like(lengths)
        hidden[judges] = np.maximum(lengths[judges] // 5, 1)

        # Liked is at least the usual weight: purchases among views, or views where all are views.
        positive = weights > 0
        liked_from = 0.99 * weights[positive].sum(dtype=float) / max(positive.sum(), 1)
        shown = np.ones(len(items), np.bool_)
        self.wanted = {}
        for user in judges.tolist():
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
        """The NDCG of each judge's list."""
        starts, items, weights, ages, _ = self.known
        gains = (1 / np.log2(np.arange(JUDGED_LENGTH) + 2)).tolist()
        scores = []
        for user, wanted in self.wanted.items():
            rows = slice(starts[user], starts[user + 1])
            eligible = np.ones(len(ranker.vectors.base), np.bool_)
            eligible[items[rows]] = False
            taste = ranker.taste_for(items[rows], weights[rows], ages[rows])
            listed = ranker.top(taste, eligible, JUDGED_LENGTH)[0].tolist()
            found = sum(gain for gain, item in zip(gains, listed, strict=False) if item in wanted)
            scores.append(found / sum(gains[: len(wanted)]))
        return np.array(scores)
