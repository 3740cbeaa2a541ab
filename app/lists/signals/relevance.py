"""The list ranker of a snapshot: what a user will choose and like."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.data.aliases import Floats, Ints, Longs, Mask
from app.data.feedback import History
from app.kernels.jit import kernel
from app.kernels.top import Boosts
from app.lists.signals.weights import Grading, signals_of
from app.ratings.vectors import ItemVectors

# These three are guesses.
RECENT_ITEMS = 6.0  # the weight that recency adds falls by a factor of e over this many items
KEPT_BOOSTS = 200  # beyond one for each item of the history
DISLIKES_ONLY = 0.1  # the strength of a history with nothing liked in it
_LEVELS = 512  # bins of the histogram that finds the largest sums


class Links(NamedTuple):
    """A sparse matrix by rows: how much having item `i` speaks for other items."""

    starts: Longs
    items: Ints
    weights: Floats


NO_LINKS = Links(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


class Taste(NamedTuple):
    """A history as the ranker sees it: weighted items, and the sums of their factors and links."""

    items: Ints
    weights: Floats
    query: Floats
    boosts: Boosts


@dataclass
class Ranker:
    """Item `j` scores `base[j] + Σ weight[i] (links[i, j] + factors[i] · factors[j])`.

    The sum runs over the history, and is scaled so that its peak is about 1. `base` is popularity.
    """

    vectors: ItemVectors
    links: Links = NO_LINKS
    grading: Grading = field(default_factory=Grading)
    recency: float = 0.0

    @classmethod
    def by_popularity(cls, popularity: Floats) -> "Ranker":
        """Gives everyone the same order, for use before the first training."""
        factors = np.zeros((len(popularity), 0), np.float32)
        support = (popularity > 0).astype(np.int32)
        base = popularity.astype(np.float32) / np.float32(popularity.max(initial=0) or 1)
        return cls(ItemVectors(base, factors, support, np.zeros(1, np.float32)))

    def taste(self, history: History) -> Taste:
        signals = signals_of(history, np.array((0, len(history.items))), self.grading)
        return self.taste_for(signals.items, signals.weights, signals.ages)

    def taste_for(self, items: Ints, weights: Floats, ages: Floats, peak: float = 1.0) -> Taste:
        factors, totals = self.vectors.factors, np.zeros(len(self.links.starts), np.float32)
        weights, query, boosted, amounts = _sum_history(
            items, weights, ages, self.recency, peak, factors, self._top_norm, *self.links, totals
        )
        return Taste(items, weights, query, Boosts(boosted, amounts))

    def top(self, taste: Taste, eligible: Mask, n: int) -> tuple[Ints, Floats]:
        return self.vectors.top(self.vectors.base, taste.query, eligible, n, taste.boosts)

    def contributions(self, taste: Taste, results: Ints) -> Floats:
        """What each item of the taste adds to each result's score, results by items."""
        factors = self.vectors.factors
        shares: Floats = factors[results] @ factors[taste.items].T
        # Links count only where their sum was kept as a boost.
        places = np.zeros(len(factors), np.int32)
        places[taste.boosts.rows] = -1
        places[results] *= -np.arange(1, len(results) + 1, dtype=np.int32)
        _add_links(shares, places, taste.items, *self.links)
        shares *= taste.weights
        return shares

    @cached_property
    def top_base(self) -> float:
        return float(self.vectors.base.max(initial=0)) or 1.0

    @cached_property
    def _top_norm(self) -> float:
        """Of the learned items alone, so that it does not move with the catalogue."""
        factors, support = self.vectors.factors, self.vectors.support
        squares = np.einsum("ij,ij->i", factors, factors)
        return float(squares[np.flatnonzero(support)].max(initial=0) ** 0.5)


@kernel
def _sum_history(
    items: Ints,
    signals: Floats,
    ages: Floats,
    recency: float,
    wanted_peak: float,
    factors: Floats,
    top_norm: float,
    starts: Longs,
    linked: Ints,
    strengths: Floats,
    totals: Floats,
) -> tuple[Floats, Floats, Ints, Floats]:
    """`totals` is zeroed room to work in. Only the largest sums of links are kept."""
    weights, query = np.empty(len(items), np.float32), np.empty(factors.shape[1], np.float32)
    for k in range(len(query)):
        query[k] = 0
    link_count, strength = 0, DISLIKES_ONLY
    for n, item in enumerate(items):
        weight = np.float32(signals[n] * (1 - recency + recency * np.exp(-ages[n] / RECENT_ITEMS)))
        weights[n] = weight
        strength = 1.0 if weight > 0 else strength
        for k in range(len(query)):
            query[k] += weight * factors[item, k]
        if item + 1 < len(starts):
            link_count += starts[item + 1] - starts[item]
            for link in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                totals[np.uint32(linked[link])] += weight * strengths[link]

    # Find the sums by whichever walk is shorter: over the links again, or over the catalogue.
    room = min(link_count, len(totals)) + 1
    rows, amounts, count = np.empty(room, np.int32), np.empty(room, np.float32), 0
    if link_count < len(totals):
        for item in items:
            if item + 1 < len(starts):
                for row in linked[starts[item] : starts[item + 1]]:
                    rows[count], amounts[count], totals[row] = row, totals[row], 0
                    count += amounts[count] != 0
    else:
        for row in range(len(totals)):
            rows[count], amounts[count] = row, totals[row]
            count += totals[row] != 0

    peak, squares = np.float32(1e-20), 0.0
    for n in range(count):
        peak = max(peak, abs(amounts[n]))
    for k in range(len(query)):
        squares += query[k] * query[k]
    scale = float(wanted_peak * strength / max(peak, np.sqrt(squares) * top_norm))
    for k in range(len(query)):
        query[k] *= scale
    for n in range(len(weights)):
        weights[n] *= scale
    rows, amounts = _largest(rows, amounts, count, peak, KEPT_BOOSTS + len(items), scale)
    return weights, query, rows, amounts


@kernel
def _largest(
    rows: Ints, amounts: Floats, count: int, peak: np.float32, wanted: int, scale: float
) -> tuple[Ints, Floats]:
    """About `wanted` of the first `count` entries, by a histogram of their sizes, and scaled."""
    levels, sizes = np.empty(count, np.int32), np.empty(_LEVELS + 1, np.int32)
    for level in range(len(sizes)):
        sizes[level] = 0
    for n in range(count):
        levels[n] = np.int32(np.sqrt(abs(amounts[n]) / peak) * np.float32(_LEVELS))
    for n in range(count):
        sizes[levels[n]] += 1
    kept, lowest = 0, len(sizes)
    while kept < wanted and lowest > 1:
        lowest -= 1
        kept += sizes[lowest]
    kept_rows, kept_amounts = np.empty(kept + 1, np.int32), np.empty(kept + 1, np.float32)
    kept = 0
    for n in range(count):
        kept_rows[kept], kept_amounts[kept] = rows[n], amounts[n] * scale
        kept += levels[n] >= lowest
    return kept_rows[:kept], kept_amounts[:kept]


@kernel
def _add_links(
    shares: Floats, places: Ints, items: Ints, starts: Longs, linked: Ints, strengths: Floats
) -> None:
    """`places` gives an item's row of `shares`, counted from 1."""
    for n, item in enumerate(items):
        if item + 1 < len(starts):
            for link in range(starts[item], starts[item + 1]):
                if places[linked[link]] > 0:
                    shares[places[linked[link]] - 1, n] += strengths[link]
