"""Sets the width of the prediction interval from held-out ratings."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from app.data.arrays import Floats, Ints, Seconds
from app.scoring.interval import COVERAGE, Calibration
from app.scoring.ratings import UNKNOWN_ITEM
from app.scoring.recommender import Profile, Recommender

DEFAULT_SHAPE_ROWS = 1000  # the default proportions of the terms count as this many held-out rows
DEFAULT_WIDTH_ROWS = 10
MOST_FITTED_SHARE = 0.75  # held-out users are rarely new, so the data cannot rule a term out


def calibrate(
    recommender: Recommender,
    profiles: Sequence[Profile],
    users: Ints,
    items: Ints,
    times: Seconds,
    ratings: Floats,
) -> Calibration:
    """Weighs the terms by how they explain squared errors, then scales them to the coverage.

    The arguments are those of `Recommender.predict`, and the true ratings, which neither the fit
    nor the profiles have seen. The fewer they are, the closer the result is to the default.
    """
    scorer, count = recommender.ratings, len(ratings)
    estimates = recommender.predict(profiles, users, items, times) if count else None
    if scorer is None or estimates is None:
        return Calibration()
    squares = ((ratings - estimates.ratings) / scorer.scale.spread).astype(np.float64) ** 2
    noise, rated = np.array([(p.rater.noise, p.rater.count) for p in profiles if p.rater])[users].T
    support = np.where(items == UNKNOWN_ITEM, 0, scorer.vectors.support[items])
    terms = np.column_stack([np.ones(count), noise, (1 + rated) ** -0.5, (1 + support) ** -0.5])

    default = np.array(Calibration())
    usual = terms @ default
    fitted = nnls(terms / usual[:, None], squares / usual)[0]
    fitted *= usual.mean() / max((terms @ fitted).mean(), 1e-12)
    share = min(count / (count + DEFAULT_SHAPE_ROWS), MOST_FITTED_SHARE)
    weights = share * fitted + (1 - share) * default

    stretch = np.quantile(squares / (terms @ weights), COVERAGE, method="weibull")
    stretch = (count * stretch + DEFAULT_WIDTH_ROWS) / (count + DEFAULT_WIDTH_ROWS)
    return Calibration(*(stretch * weights).tolist())
