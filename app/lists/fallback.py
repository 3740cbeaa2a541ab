"""A model made from the items' running totals, so that answers need not wait for a training."""

import numpy as np

from app.data.aliases import Doubles
from app.data.feedback import RatingRange
from app.data.items import Totals
from app.lists.ranker import Ranker
from app.lists.snapshot import Snapshot
from app.lists.taste import Grading
from app.ratings.scorer import RatingScorer, Standardisation
from app.ratings.vectors import ItemVectors

_PENALTY = 4.0  # a guess: a mean shrinks as if it had this many more average ratings


def mean_ratings(counts: Doubles, sums: Doubles, bounds: RatingRange) -> RatingScorer | None:
    """Each item's shrunken mean rating, with a user bias to fold in."""
    if not counts.any():
        return None
    mean = float(sums.sum() / counts.sum())
    lowest, highest = float(min(bounds[0], mean)), float(max(bounds[1], mean))
    scale = Standardisation(mean, (highest - lowest) / 4, lowest, highest)
    vectors = ItemVectors(
        base=((sums - counts * mean) / (counts + _PENALTY) / scale.std).astype(np.float32),
        factors=np.ones((len(counts), 1), np.float32),
        support=counts.astype(np.int32),
        untagged=np.array([0, 1], np.float32),
    )
    precision = np.full((1, 1), _PENALTY, np.float32)
    return RatingScorer(scale, vectors, np.zeros(1, np.float32), precision)


def fallback_snapshot(totals: Totals, bounds: RatingRange) -> Snapshot:
    """In popularity, a rating counts for more when its item is well liked."""
    ratings = mean_ratings(totals.rating_counts, totals.rating_sums, bounds)
    liking = np.clip(1 + ratings.vectors.base, 0.05, 2) if ratings else 1
    popularity = totals.rating_counts * liking + totals.event_counts
    return Snapshot(
        ratings,
        Ranker.untrained(
            popularity.astype(np.float32), Grading(float(bounds[0]), float(bounds[1]))
        ),
    )


def empty_snapshot() -> Snapshot:
    return Snapshot(None, Ranker.untrained(np.zeros(0, np.float32), Grading()))
