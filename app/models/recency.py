"""How far a user's latest errors carry over to their next ratings."""

from dataclasses import replace

import numpy as np

from app.data.feedback import TrainingData
from app.scoring.ratings import RatingScorer

MOST_USERS = 1000
MOST_LATER_RATINGS = 10
MOST_RECENCY = 1.5
PENALTY = 1.0  # keeps the answer near zero when few users have dated ratings


def fit_recency(scorer: RatingScorer, data: TrainingData) -> float:
    """Regresses the errors on some users' last ratings on their recent error before those."""
    steady, moving = replace(scorer, recency=0.0), replace(scorer, recency=1.0)
    products, squares = 0.0, PENALTY
    users = np.flatnonzero(np.diff(data.user_starts) > 2)
    for user in np.random.default_rng(0).permutation(users)[:MOST_USERS]:
        history = data.history(user)
        times = np.sort(history.ratings().times)
        if len(times) < 3 or times[0] == times[-1]:
            continue
        cut = times[-1 - min(max(len(times) // 5, 1), MOST_LATER_RATINGS)]
        past, later = (history.select(r) for r in (history.times <= cut, history.times > cut))
        rater, later = steady.fold_in(past), later.ratings()
        shift = moving.fold_in(past).vector[0] - rater.vector[0]
        scores = steady.scores([rater], np.zeros_like(later.items), later.items, later.times)
        products += float(shift * (steady.standardised(later.values) - scores).sum())
        squares += float(shift**2 * len(scores))
    return min(max(products / squares, 0.0), MOST_RECENCY)
