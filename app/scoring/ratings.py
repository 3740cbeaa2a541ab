"""The rating model of a snapshot: fold a history in, and predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints, Seconds
from app.data.feedback import History, Kind
from app.scoring.solve import solve
from app.scoring.vectors import ItemVectors

UNKNOWN_ITEM = -1


class Scale(NamedTuple):
    """Models work on `(rating - mean) / spread`, and predictions are clipped to what was seen."""

    mean: float
    spread: float
    lowest: float
    highest: float


@dataclass(slots=True)
class Rater:
    """What fold-in found out about one user."""

    vector: Floats
    count: int


class Estimates(NamedTuple):
    ratings: Floats
    lows: Floats
    highs: Floats


@dataclass
class RatingScorer:
    """A standardised rating is `base + factors · x`, where fold-in solves the user's vector `x`.

    A user bias is a column of ones in the factors. The prior over `x` is normal, with
    `prior_precision` in units of the noise. Its mean moves by the sum of the touched items'
    rows of `implicit`, over the root of their number.
    """

    scale: Scale
    vectors: ItemVectors
    prior_mean: Floats
    prior_precision: Floats
    implicit: Floats | None = None
    half_width: float = 1.0

    def fold_in(self, history: History) -> Rater:
        rated = history.ratings()
        matrix = self.prior_precision.copy()
        vector = matrix @ self.expected_vector(history)
        targets = self.standardised(rated.values) - self.vectors.base[rated.items]
        solve(matrix, vector, self.vectors.factors, rated.items, np.ones_like(targets), targets)
        return Rater(vector, len(targets))

    def expected_vector(self, history: History) -> Floats:
        """The prior's mean, given only which items the user touched."""
        if self.implicit is None:
            return self.prior_mean
        touched = np.unique(history.items[history.kinds != Kind.DISMISS])
        learned = self.implicit[touched[touched < len(self.implicit)]]
        shift: Floats = learned.sum(axis=0) / max(len(touched), 1) ** 0.5
        return self.prior_mean + shift

    def standardised(self, ratings: Floats) -> Floats:
        return (ratings - self.scale.mean) / self.scale.spread

    def list_terms(self, rater: Rater, time: int) -> tuple[Floats, Floats]:
        """The offsets and query for which `vectors.top` gives standardised ratings."""
        return self.vectors.base, rater.vector

    def scores(self, raters: Sequence[Rater], users: Ints, items: Ints, times: Seconds) -> Floats:
        """Standardised and unclipped, for each pair of `raters[user]` and item."""
        unknown = items == UNKNOWN_ITEM
        base, factors = self.vectors.base[items], self.vectors.factors[items]
        base[unknown], factors[unknown] = self.vectors.untagged[0], self.vectors.untagged[1:]
        vectors = np.array([rater.vector for rater in raters])[users]
        products: Floats = np.einsum("ij,ij->i", factors, vectors)
        return base + products

    def predict(
        self, raters: Sequence[Rater], users: Ints, items: Ints, times: Seconds
    ) -> Estimates:
        scores = self.scores(raters, users, items, times)
        mean, spread, lowest, highest = self.scale
        shifts = np.array([[0], [-self.half_width], [self.half_width]], np.float32)
        return Estimates(*np.clip(mean + spread * (scores + shifts), lowest, highest))
