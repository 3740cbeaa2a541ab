"""Ways to hold rows out. Those that take `TrainingData` give a mask of the test rows.

All that one user did with one item stays on one side: a view left in the training rows would
give away the purchase that followed it.
"""

from collections.abc import Callable

import numpy as np

from app.data.aliases import Ints, Longs, Mask
from app.data.feedback import TrainingData


def pair_keys(users: Ints | Longs, items: Ints) -> Longs:
    keys: Longs = users.astype(np.int64) << 32 | items.astype(np.uint32)
    return keys


def at_random(data: TrainingData, share: float, seed: int = 0) -> Mask:
    places, count = _shuffled_pairs(data, seed)
    return places < round(share * count)


def in_folds(data: TrainingData, folds: int, seed: int = 0) -> list[Mask]:
    places, _ = _shuffled_pairs(data, seed)
    return [places % folds == fold for fold in range(folds)]


def latest(data: TrainingData, how_many: Callable[[Longs], Longs], seed: int = 0) -> Mask:
    """Each user's latest items, `how_many(counts of items)` of them. Ties fall at random."""
    places, count = _shuffled_pairs(data, seed)
    users, times = np.zeros(count, np.int32), np.zeros(count, np.uint32)
    users[places] = data.users
    np.maximum.at(times, places, data.times)
    order = np.lexsort((times, users))
    counts = np.bincount(users)
    firsts = np.cumsum(counts) - how_many(counts)
    held = np.empty(count, np.bool_)
    held[order] = np.arange(count) >= firsts[users[order]]
    return held[places]


def _shuffled_pairs(data: TrainingData, seed: int) -> tuple[Longs, int]:
    """The place of each row's user and item in a shuffle of such pairs, and how many there are."""
    rng = np.random.default_rng(seed)
    if not data.has_events:
        return rng.permutation(len(data)), len(data)
    pairs, numbers = np.unique(pair_keys(data.users, data.items), return_inverse=True)
    return rng.permutation(len(pairs))[numbers], len(pairs)


def sample_users(row_counts: Longs, min_rows: int, max_users: int) -> Longs:
    """Validation users: a seeded sample of those with enough rows to spare some."""
    return np.random.default_rng(0).permutation(np.flatnonzero(row_counts >= min_rows))[:max_users]


def latest_fifth(row_counts: Longs, max_rows: int | None = None) -> Longs:
    """How many of each user's latest rows to hold out: at least one, but never all."""
    return np.where(row_counts > 1, (row_counts // 5).clip(1, max_rows), 0)
