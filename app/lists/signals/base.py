"""What every signal is, and what it is asked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from app.data.aliases import Floats, Ints, Mask
from app.lists.catalogue import Catalogue
from app.lists.log import Log
from app.lists.taste import SPANS, Grading, Taste
from app.ratings.scorer import RatingScorer, UserFactors
lazy from app.lists.signals.trend import Trend  # which imports this module

NO_ITEMS: Ints = np.zeros(0, np.int32)


@dataclass
class Request:
    """One list to make. `eligible` passed the filters, and `unseen` is the part new to the user.

    Where they are equal, they are one array.
    """

    taste: Taste
    eligible: Mask
    unseen: Mask
    catalogue: Catalogue
    trend: Trend
    grading: Grading
    ratings: RatingScorer | None = None
    user_factors: UserFactors | None = None

    def __post_init__(self) -> None:
        self.unseen_count = np.count_nonzero(self.unseen)

    @cached_property
    def unseen_keys(self) -> Ints:
        """Under a narrow filter, it is quicker to visit these than to search."""
        return np.flatnonzero(self.unseen).astype(np.int32)


class Assessment(NamedTuple):
    """`describe(items, columns)` fills a row of `columns` for each of the signal's columns."""

    proposed: Ints
    describe: Callable[[Ints, Floats], None]


NOTHING_TO_SAY = Assessment(NO_ITEMS, lambda _, columns: columns.fill(0))


class Signal:
    """One kind of evidence. A subclass is a dataclass of arrays, whose defaults know nothing."""

    NAME: ClassVar[str]
    # Each column's name, and its weight in the built-in blend. Those weights are guesses.
    COLUMNS: ClassVar[dict[str, float]]

    @classmethod
    def fit(cls, log: Log) -> Self:
        return cls()

    def assess(self, request: Request) -> Assessment:
        """A column's value must not depend on the filters, or on the other candidates."""
        raise NotImplementedError


def for_each_span(name: str, weights: tuple[float, ...] = (0, 0, 0, 0)) -> dict[str, float]:
    return {f"{name}_{span}": weight for span, weight in zip(SPANS, weights, strict=True)}
