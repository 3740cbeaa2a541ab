"""A snapshot's list ranker: signals propose and describe items, and a blend scores them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from app.data.aliases import Floats, Ints, Longs
from app.lists.blend import Blend
from app.lists.log import Log
from app.lists.signals.base import Request, Signal
from app.lists.signals.content import Content
from app.lists.signals.context import Context
from app.lists.signals.factors import Factors
from app.lists.signals.links import Near, Next, Ridge
from app.lists.signals.popularity import Popularity
from app.lists.signals.rating import Rating
from app.lists.signals.repeat import Repeat
from app.lists.signals.trend import Trending
from app.lists.taste import SPANS, UNLIKED, Grading
from app.ratings.vectors import ItemVectors

SIGNALS: tuple[type[Signal], ...] = (
    Trending,
    Popularity,
    Near,
    Next,
    Ridge,
    Factors,
    Content,
    Repeat,
    Rating,
    Context,
)
FEW_ELIGIBLE = 256  # up to this many, every eligible item is a candidate


class Candidates(NamedTuple):
    """Items in the order of their keys. `columns` has a row for each of the ranker's columns."""

    items: Ints
    columns: Floats


@dataclass
class Ranker:
    signals: list[Signal]
    grading: Grading
    blend: Blend

    @classmethod
    def of(cls, signals: list[Signal], grading: Grading) -> Self:
        """With the built-in blend."""
        built_in = [weight for signal in signals for weight in signal.COLUMNS.values()]
        return cls(signals, grading, Blend.of(np.array(built_in, np.float32)))

    @classmethod
    def fit(cls, log: Log) -> Self:
        return cls.of([signal.fit(log) for signal in SIGNALS], log.grading)

    @classmethod
    def untrained(cls, popularity: Floats, grading: Grading) -> Self:
        """Only the live signals say anything, beside how popular each item is."""
        given = {
            Popularity: Popularity.of_counts(popularity),
            Factors: Factors.by_popularity(popularity),
        }
        return cls.of([given.get(signal) or signal() for signal in SIGNALS], grading)

    def signal[SomeSignal: Signal](self, kind: type[SomeSignal]) -> SomeSignal:
        return next(signal for signal in self.signals if isinstance(signal, kind))

    @property
    def is_baseline(self) -> bool:
        return len(self.signals) < len(SIGNALS)

    @cached_property
    def vectors(self) -> ItemVectors:
        return self.signal(Factors).vectors

    @cached_property
    def column_numbers(self) -> dict[str, int]:
        names = [name for signal in self.signals for name in signal.COLUMNS]
        return {name: number for number, name in enumerate(names)}

    @cached_property
    def signal_rows(self) -> list[slice]:
        """Where each signal's columns are."""
        edges = accumulate((len(signal.COLUMNS) for signal in self.signals), initial=0)
        return [slice(*pair) for pair in pairwise(edges)]

    @cached_property
    def evidence_rows(self) -> tuple[Longs, Longs]:
        """The columns that tie an item to what the user liked: by feedback, and by words."""

        def rows(*names: str) -> Longs:
            columns = [f"{name}_{span}" for name in names for span in SPANS[:UNLIKED]]
            return np.array([self.column_numbers[column] for column in columns])

        return rows("near", "next", "ridge", "factors"), rows("content")

    @cached_property
    def row_count(self) -> int:
        return max(int(self.vectors.support.sum()), 1)

    @cached_property
    def for_similar_items(self) -> Ranker:
        return Ranker.of(
            [self.signal(kind) for kind in (Near, Ridge, Factors, Content)], self.grading
        )

    def candidates(self, request: Request, *, everything: bool = False) -> Candidates:
        """The best few eligible items of each signal, or else every eligible item."""
        assessments = [signal.assess(request) for signal in self.signals]
        is_few = request.unseen_count <= FEW_ELIGIBLE  # which spares most requests a second count
        if everything or (is_few and np.count_nonzero(request.eligible) <= FEW_ELIGIBLE):
            items = np.flatnonzero(request.eligible).astype(np.int32)
        else:
            proposed = np.sort(np.concatenate([one.proposed for one in assessments]))
            items = np.append(proposed[:1], proposed[1:][proposed[1:] != proposed[:-1]])
        columns = np.empty((len(self.column_numbers), len(items)), np.float32)
        for assessment, rows in zip(assessments, self.signal_rows, strict=True):
            assessment.describe(items, columns[rows])
        return Candidates(items, columns)


def most_popular(counts: Floats) -> Ranker:
    """The baseline, which gives everyone the same order."""
    return Ranker.of([Popularity.of_counts(counts), Factors.by_popularity(counts)], Grading())


def trending(counts: Floats) -> Ranker:
    """The baseline for logs in time order: a mix of the trend's half-lives."""
    return Ranker.of([Trending(), Factors.by_popularity(counts)], Grading())
