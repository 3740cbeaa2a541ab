"""The gate, which keeps automatic retraining from replacing the live version with a worse one."""

from typing import NamedTuple

import numpy as np

from app.data.aliases import Doubles, Ints
from app.data.metrics import Sample
from app.training.details import MIN_SCORED_USERS

# The gate runs at every retraining, so it asks for more evidence than a report card's summary
# does, and for a loss that users would notice. The shares are guesses. That for lists is wide,
# since the live version may have learned from later rows than the backtest's.
STANDARD_ERRORS = 3
RMSE_SHARE, NDCG_SHARE = 0.05, 0.25
# An older live version is stale, which is worse than a poor score. Holds end then too.
MAX_LIVE_AGE_MS = 86_400_000


class Paired(NamedTuple):
    """The two versions' terms of one metric, on rows that neither learned from."""

    users: Ints
    new: Doubles
    live: Doubles

    def is_clearly_lower(self, lower: Doubles, higher: Doubles, share: float) -> bool:
        users, numbers = np.unique(self.users, return_inverse=True)
        if len(users) < MIN_SCORED_USERS:
            return False
        gap, error = Sample.of(higher - lower, numbers.astype(np.int32), len(users)).score()
        return gap > max(STANDARD_ERRORS * (error or 0), share * float(self.live.mean()))


def objection(ndcg: Paired | None, squared_errors: Paired | None) -> str | None:
    """Why the new version is clearly worse than the live one, or None."""
    if ndcg and ndcg.is_clearly_lower(ndcg.new, ndcg.live, NDCG_SHARE):
        scores = f"NDCG@10 {ndcg.new.mean():.3f} against {ndcg.live.mean():.3f}"
        return f"Its lists are worse than the live version's ({scores})."
    errors = squared_errors
    if errors and errors.is_clearly_lower(errors.live, errors.new, (1 + RMSE_SHARE) ** 2 - 1):
        scores = f"RMSE {errors.new.mean() ** 0.5:.3f} against {errors.live.mean() ** 0.5:.3f}"
        return f"Its predicted ratings are worse than the live version's ({scores})."
    return None


def is_stale(live_age_ms: int) -> bool:
    return live_age_ms > MAX_LIVE_AGE_MS
