"""Why each entry is in a list: its source, and the history's items that added most to its score."""

from typing import Literal

import numpy as np

from app.data.arrays import Floats, Ints, Mask
from app.data.feedback import History
from app.scoring.jit import kernel
from app.scoring.ratings import RatingScorer
from app.scoring.relevance import Ranker, Taste
from app.scoring.signals import MOST_SIGNALS

Source = Literal["personal", "similar", "tags", "popular"]

MOST_REASONS = 3


def sources_of(by_feedback: Source, raised: Mask, support: Ints) -> list[Source]:
    """An entry whose score nothing raised is there for its popularity."""
    return [
        "popular" if not is_raised else by_feedback if count else "tags"
        for is_raised, count in zip(raised.tolist(), support.tolist(), strict=True)
    ]


def relevance_reasons(ranker: Ranker, taste: Taste, results: Ints) -> list[list[int]]:
    return _reasons(ranker.contributions(taste, results), taste.weights, taste.items, results)


def rating_reasons(scorer: RatingScorer, history: History, results: Ints) -> list[list[int]]:
    """Fold-in is linear: rating `i` adds `surprise[i] z[i]ᵀ A⁻¹ z[j]` to the score of item `j`.

    Of a very long history, an even sample stands for the whole.
    """
    step = len(history.items) // (2 * MOST_SIGNALS) + 1
    rated, vectors = history.select(slice(None, None, step)).ratings(), scorer.vectors
    factors = vectors.factors[rated.items]
    expected = vectors.base[rated.items] + factors @ scorer.prior_mean
    surprises = scorer.standardised(rated.values) - expected
    precision = scorer.prior_precision + step * (factors.T @ factors)
    shares = np.linalg.solve(precision, vectors.factors[results].T).T @ (factors.T * surprises)
    return _reasons(shares, surprises, np.ascontiguousarray(rated.items), results)


def _reasons(shares: Floats, liking: Floats, items: Ints, results: Ints) -> list[list[int]]:
    found = np.full((len(results), MOST_REASONS), -1, np.int32)
    _find_largest(found, shares, liking, items, results)
    return [[item for item in reasons if item >= 0] for reasons in found.tolist()]


@kernel
def _find_largest(found: Ints, shares: Floats, liking: Floats, items: Ints, results: Ints) -> None:
    """Only a liked item that raised the score is a reason, and no item is its own."""
    largest = np.empty(MOST_REASONS, np.float32)
    for result in range(len(results)):
        for rank in range(MOST_REASONS):
            largest[rank] = 0
        for n, item in enumerate(items):
            share, rank = shares[result, n], MOST_REASONS - 1
            if share > largest[rank] and liking[n] > 0 and item != results[result]:
                while rank and share > largest[rank - 1]:
                    largest[rank], found[result, rank] = largest[rank - 1], found[result, rank - 1]
                    rank -= 1
                largest[rank], found[result, rank] = share, item
