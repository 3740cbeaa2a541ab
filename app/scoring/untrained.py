"""Stand-ins for a model, from the items' running totals, so that answers need not wait for one."""

import numpy as np

from app.data.arrays import Doubles
from app.data.feedback import History
from app.data.items import Item
from app.scoring.catalogue import Catalogue
from app.scoring.ratings import RatingScorer, Scale
from app.scoring.recommender import ListQuery, Recommender
from app.scoring.relevance import Ranker
from app.scoring.snapshot import Snapshot
from app.scoring.vectors import ItemVectors

_PENALTY = 4.0


def empty_snapshot() -> Snapshot:
    return Snapshot(None, Ranker.by_popularity(np.zeros(0, np.float32)))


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


def warm_up(snapshot: Snapshot | None = None) -> None:
    """Runs every kernel that serving needs, so that no request waits for the compiler."""
    if snapshot is None:
        counts = np.ones(3)
        ratings = mean_ratings(counts, counts, (0, 2))
        snapshot = Snapshot(ratings, popular_items(ratings, counts, counts))
    recommender = Recommender(snapshot, Catalogue(Item(key, str(key)) for key in range(3)))
    profile = recommender.profile(History.of([0], [0], [1], [1]))
    zero = np.zeros(1, np.int32)
    recommender.predict([profile], zero, zero, np.ones(1, np.uint32))
    for rank_by in ("relevance", "rating"):
        recommender.recommend(profile, ListQuery(rank_by=rank_by, explain=True))
        recommender.similar(0, ListQuery(rank_by=rank_by, explain=True))
