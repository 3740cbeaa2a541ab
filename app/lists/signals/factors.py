"""Factors: a few numbers for each item, which relate even the items that no link reaches."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from app.data.aliases import Floats, Ints, Mask
from app.kernels.top import first_eligible
from app.lists.log import Log
from app.lists.signals.base import Assessment, Request, Signal, for_each_span
from app.lists.taste import ALL, Taste
from app.ratings.vectors import ItemVectors, fit_tag_rows

# These are guesses, but for the length, which was compared on the logs of docs/performance.md.
_PROPOSALS = 30
# Searching a larger catalogue by factors is slow, so only its most popular eligible items are.
_MAX_SEARCHED_ITEMS = 20_000
_SEARCHED_IF_FILTERED = 300  # where a filter leaves few of the items that other signals propose
_FEW_USERS = 2.0  # an item with this many has half its factors
_LENGTH_FROM_WORDS = 0.5  # where an item with many users has 1
_WORD_PENALTY, _WORD_STEPS = 2.0, 8  # of the ridge regression from words to factors


@dataclass
class Factors(Signal):
    """`vectors.base` is popularity, from 0 to 1. A new item's factors come from its words."""

    vectors: ItemVectors

    NAME = "factors"
    COLUMNS: ClassVar = for_each_span(NAME, (0.3, 0.5, 1.5, -1.5))

    def __post_init__(self) -> None:
        self._by_popularity = np.argsort(-self.vectors.base, kind="stable").astype(np.int32)

    @classmethod
    def fit(cls, log: Log) -> Self:
        factors = log.factors * (log.support / (log.support + _FEW_USERS))[:, None].astype("f4")
        items, words, marks = log.common_words
        penalty = _WORD_PENALTY * len(items) / max(marks.nnz, 1)
        word_rows = fit_tag_rows(marks.T.tocsr(), log.factors[items], penalty, _WORD_STEPS)
        liking = np.bincount(log.summary.items, log.summary.likings * log.recency, log.item_count)
        untagged = np.zeros(1 + factors.shape[1], np.float32)
        word_rows = np.pad(word_rows, ((0, 0), (1, 0)))
        return cls(
            ItemVectors(
                _base(liking), factors, log.support, untagged, words, word_rows, _LENGTH_FROM_WORDS
            )
        )

    @classmethod
    def by_popularity(cls, popularity: Floats) -> Self:
        factors, support = (
            np.zeros((len(popularity), 0), np.float32),
            np.ceil(popularity).astype("i4"),
        )
        return cls(ItemVectors(_base(popularity), factors, support, np.zeros(1, np.float32)))

    def assess(self, request: Request) -> Assessment:
        queries = self._queries(request.taste)

        def describe(items: Ints, columns: Floats) -> None:
            np.matmul(queries, self.vectors.factors.take(items, axis=0).T, out=columns)

        vectors, unseen = self.vectors, request.unseen
        if len(unseen) <= _MAX_SEARCHED_ITEMS:
            return Assessment(
                vectors.top(vectors.base, queries[ALL], unseen, _PROPOSALS)[0], describe
            )
        if request.unseen_count > _MAX_SEARCHED_ITEMS:
            return Assessment(first_eligible(self._by_popularity, unseen, _PROPOSALS), describe)
        if request.unseen_count > 3 * _SEARCHED_IF_FILTERED:
            items = first_eligible(self._by_popularity, unseen, _SEARCHED_IF_FILTERED)
        else:
            items = request.unseen_keys
        scores = vectors.base.take(items) + vectors.factors.take(items, axis=0) @ queries[ALL]
        return Assessment(items[np.argsort(-scores)[:_PROPOSALS]], describe)

    def top(self, taste: Taste, eligible: Mask, n: int) -> tuple[Ints, Floats]:
        """By factors and popularity, over the whole catalogue."""
        return self.vectors.top(self.vectors.base, self._queries(taste)[ALL], eligible, n)

    def _queries(self, taste: Taste) -> Floats:
        return taste.weights.T @ self.vectors.factors.take(taste.items, axis=0)


def _base(popularity: ArrayLike) -> Floats:
    roots = np.sqrt(np.maximum(popularity, 0))
    base: Floats = (roots / (roots.max(initial=0) or 1)).astype(np.float32)
    return base
