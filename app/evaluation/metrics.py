"""The metrics, each with its standard error.

One user's rows are not independent of each other, so errors are clustered by user.
"""

from typing import NamedTuple

import numpy as np

from app.data.arrays import Doubles, Ints, Longs

# The names, and how tables head them. Lower is better for ratings, and higher for lists.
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


class Score(NamedTuple):
    value: float
    error: float | None = None  # None where one user gave all the evidence, or none applies


class Sample(NamedTuple):
    """A metric that is a mean of terms, kept as the total and count of each user's terms."""

    totals: Doubles
    counts: Longs

    @classmethod
    def of(cls, terms: Doubles, users: Ints, user_count: int) -> "Sample":
        totals = np.bincount(users, terms, user_count).astype(np.float64)
        return cls(totals, np.bincount(users, minlength=user_count))

    def score(self) -> Score:
        terms, users = int(self.counts.sum()), np.count_nonzero(self.counts)
        mean = float(self.totals.sum()) / terms
        if users < 2:
            return Score(mean)
        squares = np.square(self.totals - mean * self.counts).sum()
        return Score(mean, float(np.sqrt(squares * users / (users - 1))) / terms)

    def plus(self, other: "Sample") -> "Sample":
        """Pooled with another fold."""
        return Sample(self.totals + other.totals, self.counts + other.counts)

    def minus(self, other: "Sample") -> "Sample":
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
    discounts = 1 / np.log2(np.arange(k) + 2)
    found = hits.sum(axis=1)
    return {
        "precision": found / k,
        "recall": found / relevant,
        "f1": 2 * found / (k + relevant),
        "ndcg": hits @ discounts / np.cumsum(discounts)[np.minimum(relevant, k) - 1],
        "graded_ndcg": gains @ discounts / np.maximum(best_gains @ discounts, 1e-12),
    }


def coverage(lists: Ints, item_count: int) -> float:
    """The share of items in any list. Short lists are padded with negative numbers."""
    return len(np.unique(lists[lists >= 0])) / item_count
