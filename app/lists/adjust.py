"""Changes to a ranking's order: rotating it, spreading near-duplicates, and promoting items.

None depends on how many items are asked for, so pages never overlap.
"""

from collections.abc import Callable
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from app.data.aliases import Doubles, Floats, Ints, Longs
from app.lists.rankings import MAX_GOOD_ITEMS, Ranking, Scores, Source
from app.lists.where import Where

# The constants of this file are round guesses, checked by reading lists of films and of a shop.
_PLACE_OFFSET = 5  # a place costs the log of this plus its number, so the first few cost alike
_MAX_ROTATION = np.log(8)  # with which a first ten comes from the best thirty
_UNRELATED, _DUPLICATE = 0.2, 0.7  # likenesses
_DUPLICATE_COST = 4.0  # at full diversity, more than the last of the good items' places costs

_PLACE_COSTS = np.log(_PLACE_OFFSET + np.arange(MAX_GOOD_ITEMS))

Likeness = Callable[[int, Ints], Floats]  # of one item to each of the others, from 0 to 1


class Promotion(NamedTuple):
    where: Where
    share: float


def rotated(ranking: Ranking, text: str) -> Ranking:
    """Each item falls back by a factor that depends only on it and the text."""
    seed = np.uint64(crc32(text.encode()) << 32)

    def order(items: Ints, _n: int) -> Longs:
        handicaps = _MAX_ROTATION * _uniform(seed | items.astype(np.uint64))
        return np.argsort(_PLACE_COSTS[: len(items)] + handicaps)

    return _reordered(ranking, order)


def diversified(ranking: Ranking, diversity: float, likeness: Likeness) -> Ranking:
    """Maximal marginal relevance (Carbonell and Goldstein 1998), with each duplicate adding up."""

    def order(items: Ints, n: int) -> Longs:
        costs, places = _PLACE_COSTS[: len(items)].copy(), []
        for _ in range(min(n, len(items))):
            places.append(best := costs.argmin())
            alike = (likeness(items[best], items) - _UNRELATED) / (_DUPLICATE - _UNRELATED)
            costs += diversity * _DUPLICATE_COST * alike.clip(0, 1) ** 2
            costs[best] = np.inf
        return np.array(places, np.int64)

    return _reordered(ranking, order)


def with_promotion(ranking: Ranking, matching: Ranking, share: float) -> Ranking:
    """A matching item may also earn an ordinary place, so a promotion never shows it less."""
    promoted: set[int] = set()

    def top(n: int) -> tuple[Ints, Scores]:
        ordinary, offered = (_entries(one, n) for one in (ranking, matching))
        due = np.diff(np.floor(share * np.arange(len(ordinary) + 1) + 0.5)) > 0
        listed: dict[int, float] = {}
        next_ordinary = (entry for entry in ordinary if entry[0] not in listed)
        next_offered = (entry for entry in offered if entry[0] not in listed)
        for is_due in due.tolist():
            if entry := is_due and next(next_offered, None):
                promoted.add(entry[0])
            item, score = entry or next(next_ordinary)
            listed[item] = score
        return np.array([*listed], np.int32), np.array([*listed.values()])

    def sources(items: Ints) -> list[Source]:
        pairs = zip(items.tolist(), ranking.sources(items), strict=True)
        return ["promoted" if item in promoted else source for item, source in pairs]

    return ranking._replace(top=top, sources=sources)


def _entries(ranking: Ranking, n: int) -> list[tuple[int, float]]:
    items, scores = ranking.top(n)
    return [*zip(items.tolist(), scores.tolist(), strict=True)]


def _reordered(ranking: Ranking, order: Callable[[Ints, int], Longs]) -> Ranking:
    """`order(good_items, n)` gives their places in a new order: at least the first `n` of them."""

    def top(n: int) -> tuple[Ints, Scores]:
        good = ranking.good_count
        items, scores = ranking.top(max(n, good))
        places = np.append(order(items[:good], n), np.arange(good, len(items)))[:n]
        return items[places], scores[places]

    return ranking._replace(top=top)


def _uniform(numbers: NDArray[np.uint64]) -> Doubles:
    """A hash of each number, from 0 to 1. The multipliers are SplitMix64's (Steele et al. 2014)."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        numbers = (numbers ^ numbers >> 30) * np.uint64(multiplier)
    return numbers / 2.0**64
