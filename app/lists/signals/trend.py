"""The live trend: each item's count of recent feedback, at several half-lives.

Half-lives are in rows of feedback, not in hours, and rows count in the order of their own times.
So a quiet night changes nothing, an old log behaves like a live site, and a back-fill is no trend.
"""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from app.data.aliases import Doubles, Floats, Ints, Longs, Mask, Seconds
from app.data.feedback import NO_HISTORY
from app.kernels.jit import kernel
from app.kernels.top import best_of_columns
from app.lists.signals.base import NO_ITEMS, Assessment, Request, Signal

HALF_LIVES = (32, 256, 2048, 16384)
_DECAYS = 2 ** (-1 / np.array(HALF_LIVES))  # with each row
_MIN_WEIGHT = 1e-300  # arithmetic is slow on floats that are any closer to zero
WINDOW = 8 * HALF_LIVES[-1]  # older rows would count for under half a percent
_ROOM = 8192  # rows between recounts. It keeps the weights of the shortest half-life finite
_MIN_BULK_ROWS = 2048  # a guess: a log that starts with this many rows of one second was undated
_MAX_SCANNED_ITEMS, _SHORTLISTED = 5000, 150  # guesses; the second is for each half-life
_MIN_SHORTLISTED_SHARE = 0.15  # a filter that passes this much of it leaves enough leaders
_ROWS_IF_FILTERED = 8192  # a guess: under any narrower filter, the latest rows' items compete
_VERSIONS = itertools.count()
_PROPOSALS = np.array([15, 20, 20, 15])


class Trend:
    """The row at place `p` of the log adds `2 ** ((p - base) / half_life)` to its item's sums.

    Rows of one second have no order, so they share their weights evenly.
    """

    def __init__(self, times: Seconds = NO_HISTORY.times, items: Ints = NO_ITEMS) -> None:
        self._floor = 0  # rows of this time or earlier do not count
        self.version = next(_VERSIONS)  # no other state of any trend has it
        self._size = self._base = 0
        self._shortlist: Ints | None = None
        self._times, self._items, self._sums = times, items, np.zeros((0, 0))
        self._recount(times, items)

    def __len__(self) -> int:
        return self._size

    @property
    def now(self) -> int:
        """The log's newest time."""
        return int(self._times[self._size - 1]) if self._size else self._floor

    def add(self, times: Seconds, items: Ints) -> None:
        """Rows may come in any order. The cost grows with the rows that are later than them."""
        times, items = times[times > self._floor], items[times > self._floor]
        if not len(times):
            return
        self.version = next(_VERSIONS)
        size, end = self._size, self._size + len(times)
        if end > len(self._times) or items.max() >= len(self._sums):
            kept_times, kept_items = self._times[:size], self._items[:size]
            self._recount(np.append(kept_times, times), np.append(kept_items, items))
            return
        start = int(self._times[:size].searchsorted(times.min()))
        self._count(start, sign=-1)
        self._times[size:end], self._items[size:end], self._size = times, items, end
        order = start + self._times[start:end].argsort(kind="stable")
        self._times[start:end], self._items[start:end] = self._times[order], self._items[order]
        self._count(start, sign=1)
        if self._shortlist is not None:
            longer = np.union1d(self._shortlist, items)
            self._shortlist = longer if len(longer) <= 2 * _SHORTLISTED * len(HALF_LIVES) else None
        if self._starts_with_a_bulk_load(self._times[:end]):
            self._recount(self._times[:end], self._items[:end])

    def counts(self, items: Ints) -> Floats:
        """Half-lives by items. The newest row counts 1."""
        return _counts(self._sums, items, self._size - 1 - self._base)

    def all_counts(self, half_life: int, item_count: int) -> Floats:
        """One row of `counts`, for every item."""
        sums, counts = (
            self._sums[:item_count, HALF_LIVES.index(half_life)],
            np.zeros(item_count, "f4"),
        )
        counts[: len(sums)] = sums * 2 ** ((self._base + 1 - self._size) / half_life)
        return counts

    def totals(self) -> Doubles:
        """The sum of all items' counts, for each half-life."""
        totals: Doubles = (1 - _DECAYS**self._size) / (1 - _DECAYS)
        return totals

    def leaders(self, eligible: Mask, counts: Longs) -> Ints:
        """The `counts[h]` highest eligible items for each half-life, one after another.

        Of a large catalogue under a narrow filter, only the items of the latest rows can lead.
        """
        if len(self._keys) <= _MAX_SCANNED_ITEMS:
            return best_of_columns(self._keys, self._sums, eligible, counts)
        keys = self._current_shortlist()
        if np.count_nonzero(eligible.take(keys, mode="clip")) < _MIN_SHORTLISTED_SHARE * len(keys):
            latest = self._items[: self._size][-_ROWS_IF_FILTERED:]
            keys = np.unique(latest.compress(eligible.take(latest, mode="clip")))
        return best_of_columns(keys, self._sums.take(keys, axis=0), eligible, counts)

    def _current_shortlist(self) -> Ints:
        """Only the items that led a short while ago, or have had feedback since, can lead now."""
        if self._shortlist is None:
            everything, counts = (
                np.ones(len(self._keys), np.bool_),
                np.full(len(HALF_LIVES), _SHORTLISTED),
            )
            self._shortlist = np.unique(best_of_columns(self._keys, self._sums, everything, counts))
        return self._shortlist

    def _recount(self, times: Seconds, items: Ints) -> None:
        order = np.argsort(times, kind="stable")
        times, items = times[order], items[order]
        if len(times) > WINDOW:
            self._floor = int(times[-WINDOW - 1])
        elif self._starts_with_a_bulk_load(times):
            self._floor = int(times[0])
        first = np.searchsorted(times, self._floor, "right")
        self._size = self._base = len(times) - int(first)
        self._times = np.pad(times[first:], (0, _ROOM))
        self._items = np.pad(items[first:], (0, _ROOM))
        key_count = int(items.max(initial=0)) + 1
        self._keys = np.arange(key_count + key_count // 16 + 256, dtype=np.int32)
        self._sums = np.zeros((len(self._keys), len(HALF_LIVES)))
        self._shortlist = None
        self._count(0, sign=1)

    def _starts_with_a_bulk_load(self, times: Seconds) -> bool:
        """Only the log's very first second can be one. Later ones may just be busy."""
        if self._floor or len(times) <= _MIN_BULK_ROWS:
            return False
        return bool(times[0] == times[_MIN_BULK_ROWS])

    def _count(self, start: int, sign: int) -> None:
        if start < self._size:
            _add_rows(self._sums, self._times, self._items, start, self._size, self._base, sign)


@dataclass
class Trending(Signal):
    """`half_life` is the one that ranked best by itself in the backtest."""

    half_life: int = 2048  # until there has been one, a guess

    NAME = "trend"
    COLUMNS: ClassVar = dict(
        zip((f"trend_{rows}" for rows in HALF_LIVES), (0.3, 0.3, 0.15, 0.05), strict=True)
    )

    def assess(self, request: Request) -> Assessment:
        def describe(items: Ints, columns: Floats) -> None:
            np.log1p(2 * request.trend.counts(items), out=columns)

        return Assessment(request.trend.leaders(request.unseen, _PROPOSALS), describe)


@kernel
def _add_rows(
    sums: Doubles, times: Seconds, items: Ints, start: int, end: int, base: int, sign: int
) -> None:
    """Goes from the newest row back, so that each weight is the last one times the decay."""
    for column, half_life in enumerate(HALF_LIVES):
        stop, weight = end, 2 ** ((end - 1 - base) / half_life)
        while stop > start and weight > _MIN_WEIGHT:
            first, total = stop, 0.0
            while first > start and times[first - 1] == times[stop - 1]:
                first, total = first - 1, total + weight
                weight = max(weight * _DECAYS[column], _MIN_WEIGHT)
            for row in range(first, stop):
                sums[items[row], column] += sign * total / (stop - first)
            stop = first


@kernel
def _counts(sums: Doubles, items: Ints, newest: int) -> Floats:
    counts = np.empty((len(HALF_LIVES), len(items)), np.float32)
    for column, half_life in enumerate(HALF_LIVES):
        unit = np.exp(-np.log(2.0) * newest / half_life)
        for n, item in enumerate(items):
            counts[column, n] = max(sums[item, column] * unit, 0.0) if item < len(sums) else 0.0
    return counts
