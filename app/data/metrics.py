"""The metrics, each with its standard error.

One user's rows are not independent of each other, so errors are clustered by user.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.data.aliases import Doubles, Ints, Longs, Mask

# Each metric's name and its heading in tables. Lower is better for ratings, and higher for lists.
RATING_METRICS = {"rmse": "RMSE", "mae": "MAE"}
LIST_METRICS = {
    "ndcg": "NDCG",
    "graded_ndcg": "Graded NDCG",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "coverage": "Coverage",
}
METRICS = RATING_METRICS | LIST_METRICS


@dataclass(frozen=True)
class CurvePoint:
    """RMSE after an epoch or a sweep, on the ratings' own scale."""

    step: int
    train_rmse: float
    validation_rmse: float | None = None


class Score(NamedTuple):
    value: float
    error: float | None = None  # None where one user gave all the evidence, or none applies


class Sample(NamedTuple):
    """A metric that is a mean of terms, kept as the total and count of each user's terms."""

    totals: Doubles
    counts: Longs

    @classmethod
    def of(cls, terms: Doubles, users: Ints, user_count: int) -> Sample:
        totals = np.bincount(users, terms, user_count).astype(np.float64)
        return cls(totals, np.bincount(users, minlength=user_count))

    def score(self) -> Score:
        terms, users = int(self.counts.sum()), np.count_nonzero(self.counts)
        mean = float(self.totals.sum()) / terms
        if users < 2:
            return Score(mean)
        squares = np.square(self.totals - mean * self.counts).sum()
        return Score(mean, float(np.sqrt(squares * users / (users - 1))) / terms)

    def plus(self, other: Sample) -> Sample:
        """Pooled with another fold."""
        return Sample(self.totals + other.totals, self.counts + other.counts)

    def minus(self, other: Sample) -> Sample:
        """The paired difference from another model on the same rows."""
        return Sample(self.totals - other.totals, self.counts)


def rating_metrics(errors: Doubles) -> dict[str, Doubles]:
    """Each rating's term of each metric."""
    # The root is replaced by its tangent (the delta method): the terms' mean is still the RMSE.
    rmse = np.sqrt(np.mean(errors**2))
    return {"rmse": (errors**2 / rmse + rmse) / 2 if rmse else errors, "mae": np.abs(errors)}


def list_metrics(
    hits: Doubles, relevant: Longs, gains: Doubles, best_gains: Doubles
) -> dict[str, Doubles]:
    """Each row is a user with at least one relevant item, and each column a place in the list.

    `hits` is 1 where the listed item is one of the user's `relevant` many. `gains` grades the
    listed items, and `best_gains` those of the best possible list.
    """
    k = hits.shape[1]
    found = hits.sum(axis=1)
    return {
        "precision": found / k,
        "recall": found / relevant,
        "f1": 2 * found / (k + relevant),
        "ndcg": ndcg(hits, np.arange(k) < relevant[:, None]),
        "graded_ndcg": ndcg(gains, best_gains),
    }


def ndcg(gains: Doubles, best_gains: Doubles | Mask) -> Doubles:
    """For each row of gains by place in a list, beside those of the best possible list."""
    discounts = 1 / np.log2(np.arange(gains.shape[1]) + 2)
    scores: Doubles = gains @ discounts / np.maximum(best_gains @ discounts, 1e-12)
    return scores


def coverage(lists: Ints, item_count: int) -> float:
    """The share of items in any list. Short lists are padded with negative numbers."""
    return len(np.unique(lists[lists >= 0])) / item_count
