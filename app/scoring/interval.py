"""How far from a prediction the real rating may lie."""

from typing import NamedTuple

COVERAGE = 0.8


class Calibration(NamedTuple):
    """The square of the interval's half width, in standardised units, is the sum of these terms.

    `erratic` multiplies the user's own noise, and `new_user` and `new_item` are divided by the
    root of one more than the number of their ratings. The defaults suit typical ratings.
    """

    floor: float = 0.15
    erratic: float = 1.2
    new_user: float = 0.4
    new_item: float = 0.4
