"""What feedback says about choosing and liking: one signed weight for each user and item."""

from typing import NamedTuple

import numpy as np

from app.data.aliases import Doubles, Floats, Ints, Kinds, Longs, Seconds
from app.data.feedback import KIND_PRIORITIES, KIND_WEIGHTS, History, Kind
from app.kernels.jit import kernel

MAX_SIGNALS = 1000  # of one user, which bounds the cost of the longest history

_RATING = Kind.RATING.value
# The constants of `_grade` are guesses.
_LIKING_SLOPE = 0.4
# Weights by how far a rating is from the mean towards `low`. A middling one still shows interest.
_DEPTHS = (0.0, 0.3, 0.55, 1.0)
_DEPTH_WEIGHTS = (1.0, 0.7, -0.05, -0.3)


class Grading(NamedTuple):
    """A rating weighs 1 at `mean` and more above it. It falls to below 0 on the way to `low`."""

    low: float = 0.0
    mean: float = 0.0
    std: float = 0.0


class Signals(NamedTuple):
    """User `u` has the rows from `starts[u]` up to `starts[u + 1]`, newest first.

    An age counts the user's later items. Items of one timestamp share their mean age.
    """

    starts: Longs
    items: Ints
    weights: Floats
    ages: Floats
    times: Seconds


def signals_of(rows: History, starts: Longs, grading: Grading) -> Signals:
    """For the users whose `rows` begin at `starts`."""
    return Signals(*_weigh(starts, *rows, KIND_WEIGHTS, KIND_PRIORITIES, *grading))


@kernel
def _weigh(
    starts: Longs,
    items: Ints,
    kinds: Kinds,
    values: Floats,
    times: Seconds,
    kind_weights: Doubles,
    priorities: Longs,
    low: float,
    mean: float,
    std: float,
) -> tuple[Longs, Ints, Floats, Floats, Seconds]:
    size = min(len(items), (len(starts) - 1) * MAX_SIGNALS)
    kept_starts = np.empty(len(starts), np.int64)
    kept, kept_times = np.empty(size, np.int32), np.empty(size, np.uint32)
    weights, ages = np.empty(size, np.float32), np.empty(size, np.float32)
    deciding_rows = np.empty(MAX_SIGNALS, np.int64)
    places = np.empty(4 * MAX_SIGNALS, np.int64)  # a hash table from item to its place in `kept`
    count = kept_starts[0] = 0
    for user in range(len(starts) - 1):
        first = count
        slots = 2 * min(starts[user + 1] - starts[user], 2 * MAX_SIGNALS)
        for slot in range(slots):
            places[slot] = -1
        for row in _newest_first(items, times, starts[user], starts[user + 1], user):
            slot = _scrambled(items[row], 0) * slots >> 30
            while places[slot] >= 0 and kept[places[slot]] != items[row]:
                slot = (slot + 1) % slots
            if places[slot] >= 0:
                place = places[slot] - first
                if priorities[kinds[row]] > priorities[kinds[deciding_rows[place]]]:
                    deciding_rows[place] = row
            elif count - first < MAX_SIGNALS:
                places[slot], deciding_rows[count - first] = count, row
                kept[count], kept_times[count] = items[row], times[row]
                count += 1

        tie_start = tie_end = first
        for place in range(first, count):
            if place == tie_end:
                tie_start = place
                while tie_end < count and kept_times[tie_end] == kept_times[place]:
                    tie_end += 1
            ages[place] = (tie_start + tie_end - 1) / 2 - first
            row = deciding_rows[place - first]
            is_event = kinds[row] != _RATING
            weights[place] = (
                kind_weights[kinds[row]] if is_event else _grade(values[row], low, mean, std)
            )
        kept_starts[user + 1] = count
    return kept_starts, kept[:count], weights[:count], ages[:count], kept_times[:count]


@kernel
def _grade(rating: float, low: float, mean: float, std: float) -> float:
    if rating >= mean:
        return 1 + _LIKING_SLOPE * min((rating - mean) / std, 2.0) if std else 1.0
    if rating <= low:
        return _DEPTH_WEIGHTS[-1]
    depth, knot = (mean - rating) / (mean - low), 1
    while depth > _DEPTHS[knot] and knot < len(_DEPTHS) - 1:
        knot += 1
    share = (_DEPTHS[knot] - depth) / (_DEPTHS[knot] - _DEPTHS[knot - 1])
    return share * _DEPTH_WEIGHTS[knot - 1] + (1 - share) * _DEPTH_WEIGHTS[knot]


@kernel
def _newest_first(items: Ints, times: Seconds, start: int, end: int, salt: int) -> Longs:
    """Ties are shuffled, so the order in which rows arrive says nothing.

    A Shell sort, which compiles far sooner than `np.argsort`.
    """
    rows, keys = np.empty(end - start, np.int64), np.empty(end - start, np.int64)
    for n in range(len(rows)):
        rows[n] = start + n
        keys[n] = np.int64(times[start + n]) << 30 | _scrambled(items[start + n], salt)
    gap = len(rows)
    while gap > 1:
        gap = gap * 3 // 8 | 1
        for n in range(gap, len(rows)):
            row, key, place = rows[n], keys[n], n
            while place >= gap and keys[place - gap] < key:
                rows[place], keys[place] = rows[place - gap], keys[place - gap]
                place -= gap
            rows[place], keys[place] = row, key
    return rows


@kernel
def _scrambled(item: int, salt: int) -> int:
    """A hash of 30 bits."""
    mixed = (item + salt * 40503) * 2654435761 & 0x3FFFFFFF
    return (mixed ^ mixed >> 15) * 2246822519 & 0x3FFFFFFF
