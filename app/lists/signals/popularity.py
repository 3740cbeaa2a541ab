"""What everyone made of an item, as of the last training."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from app.data.aliases import Doubles, Floats, Ints
from app.data.feedback import shows_interest
from app.lists.log import Log
from app.lists.signals.base import NO_ITEMS, Assessment, Request, Signal
from app.lists.taste import ALL

_FEW_USERS = 5.0  # a guess: an item's shares shrink as if it had this many more average users


@dataclass
class Popularity(Signal):
    """`table` is columns by items. It ends in one more item, all zeros, that stands for new ones.

    `rising` compares recent use with all use, `liked` is how much more than usual its users liked
    it, and `returns` is how often they came back to it on another day. The last two columns are the
    means of the first two over the user's history: some keep to hits, or to what is new.
    """

    table: Floats = field(default_factory=lambda: np.zeros((4, 1), np.float32))

    NAME = "popularity"
    COLUMNS: ClassVar = {
        "popularity": 0.15,
        "rising": 0,
        "liked": 1,
        "returns": 0,
        "usual_popularity": 0,
        "usual_rising": 0,
    }

    @classmethod
    def fit(cls, log: Log) -> Self:
        summary = log.summary

        def above_usual(values: Floats) -> Doubles:
            sums = np.bincount(summary.items, values - values.mean(), log.item_count)
            return sums / (log.support + _FEW_USERS)

        users = np.bincount(summary.items, shows_interest(summary.kinds), log.item_count)
        columns = [
            np.log1p(users),
            above_usual(np.log(log.recency)),
            above_usual(summary.likings),
            np.sqrt(log.returns / (log.support + _FEW_USERS)),
        ]
        return cls(np.pad(np.array(columns, np.float32), ((0, 0), (0, 1))))

    @classmethod
    def of_counts(cls, counts: Floats) -> Self:
        return cls(np.pad(np.log1p(counts)[None], ((0, 3), (0, 1))))

    def assess(self, request: Request) -> Assessment:
        taste = request.taste
        usual = self.table[:2].take(taste.items, axis=1, mode="clip") @ taste.weights[:, ALL]

        def describe(items: Ints, columns: Floats) -> None:
            self.table.take(items, axis=1, out=columns[:-2], mode="clip")
            columns[-2:] = usual[:, None]

        return Assessment(NO_ITEMS, describe)
