"""Stand-ins for a model, from the items' running totals, so that answers need not wait for one."""

import numpy as np

from app.data.arrays import Doubles
from app.scoring.ratings import RatingScorer, Scale
from app.scoring.relevance import Ranker
from app.scoring.vectors import ItemVectors

_PENALTY = 4.0


def mean_ratings(
    counts: Doubles, sums: Doubles, bounds: tuple[float, float]
) -> RatingScorer | None:
    """Each item's shrunken mean rating, with a user bias to fold in."""
    if not counts.any():
        return None
    mean = float(sums.sum() / counts.sum())
    lowest, highest = float(min(bounds[0], mean)), float(max(bounds[1], mean))
    scale = Scale(mean, (highest - lowest) / 4, lowest, highest)
    vectors = ItemVectors(
        base=((sums - counts * mean) / (counts + _PENALTY) / scale.spread).astype(np.float32),
        factors=np.ones((len(counts), 1), np.float32),
        support=counts.astype(np.int32),
        untagged=np.array([0, 1], np.float32),
    )
    precision = np.full((1, 1), _PENALTY, np.float32)
    return RatingScorer(scale, vectors, np.zeros(1, np.float32), precision)


def popular_items(ratings: RatingScorer | None, rating_counts: Doubles, events: Doubles) -> Ranker:
    """A rating counts for more when its item is well liked."""
    liking = np.clip(1 + ratings.vectors.base, 0.05, 2) if ratings else 1
    return Ranker.by_popularity((rating_counts * liking + events).astype(np.float32))
