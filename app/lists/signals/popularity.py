"""How popular each item is: as a part of relevance, and as a ranker by itself."""

import numpy as np

from app.data.aliases import Floats
from app.data.feedback import TrainingData, shows_interest
from app.lists.signals.relevance import Ranker
from app.lists.signals.weights import Signals

_TIME_SAMPLE = 10_000  # rows whose times stand for all


def recent_popularity(signals: Signals, item_count: int) -> tuple[Floats, Floats]:
    """Recent liking with a peak of 1, and how recent each item's use is, with 1 as usual.

    The newest rows count about ten times as much as the oldest, which is a guess.
    """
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


def most_popular(data: TrainingData) -> Ranker:
    """The baseline: by the number of rows that show interest."""
    counts = np.zeros(data.item_count, np.float32)
    np.add.at(counts, data.items[shows_interest(data.kinds)], np.float32(1))
    return Ranker.by_popularity(counts)
