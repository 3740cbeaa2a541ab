"""How far from a prediction the real rating may lie."""

from typing import NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints
from app.scoring.jit import kernel

COVERAGE = 0.8


class Calibration(NamedTuple):
    """The square of the interval's half width, in standardised units, is the sum of these terms.

    `erratic` multiplies the user's own noise, and `new_user` and `new_item` are divided by the
    root of one more than the number of their ratings. The defaults suit typical ratings.
    """

    floor: float = 0.1
    erratic: float = 1.35
    new_user: float = 0.4
    new_item: float = 0.5


@kernel
def fill_estimates(
    estimates: Floats,
    scores: Floats,
    raters: Floats,
    support: Ints,
    users: Ints,
    items: Ints,
    mean: float,
    spread: float,
    lowest: float,
    highest: float,
    floor: float,
    erratic: float,
    new_user: float,
    new_item: float,
) -> None:
    """Rows of ratings, lows and highs. `raters` holds each user's noise and number of ratings."""
    for n in range(len(items)):
        noise, user_ratings = raters[users[n], 0], raters[users[n], 1]
        item_ratings = 0 if items[n] < 0 else support[items[n]]
        doubt = new_user / np.sqrt(1.0 + user_ratings) + new_item / np.sqrt(1.0 + item_ratings)
        reach = spread * np.sqrt(floor + erratic * noise + doubt)
        rating = min(max(mean + spread * scores[n], lowest), highest)
        estimates[0, n] = rating
        estimates[1, n] = max(rating - reach, lowest)
        estimates[2, n] = min(rating + reach, highest)
