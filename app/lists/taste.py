"""What a history says: each item once, newest first, with how much the user liked it."""

from typing import NamedTuple

import numpy as np

from app.data.aliases import Floats, Ints, Kinds, Longs, Seconds
from app.data.feedback import DEFAULT_SCALE, KIND_PRIORITIES, KIND_WEIGHTS, History, Kind
from app.kernels.jit import kernel
from app.kernels.scratch import Scratch

MAX_ITEMS = 1000  # of one user, which bounds the cost of the longest history
# Signals sum over a history in four ways. The first three take what was liked, with weights that
# fall by a factor of e over this many items. The last takes what was not liked.
SPANS = ("last", "recent", "all", "unliked")
LAST, RECENT, ALL, UNLIKED = range(len(SPANS))
_REACHES = (0.3, 4.0, 100.0, 100.0)
# The rest are guesses.
LIKED_GRADE = 0.5  # a rating from this grade up is a like
# What any rating says, however low, of the kind of item that a user tries, if they like anything.
_CAME_ACROSS = 0.4  # compared with 0 on the ratings of docs/performance.md
_SITTING_SECONDS = 600  # ratings that follow each other this closely have no meaningful order
_GRADES_ALONG_THE_SCALE = (-1.0, -0.6, 0.0, 0.7, 1.0)
_GRADE_AT_THE_MEAN, _GRADE_PER_STD = 0.45, 0.55

_RATING = Kind.RATING.value
_PLACES = Scratch(np.int32)


class Grading(NamedTuple):
    """What feedback counts for: the declared scale, the ratings' spread, and each kind's weight."""

    lowest: float = DEFAULT_SCALE.lowest
    highest: float = DEFAULT_SCALE.highest
    mean: float = 0.0
    std: float = 0.0
    kind_weights: Floats = KIND_WEIGHTS.astype(np.float32)

    def grades(self, ratings: Floats) -> Floats:
        """From -1 to 1. A rating is good if it is high on the scale, or high for this site."""
        return _grades(ratings, self.lowest, self.highest, self.mean, self.std)

    def likings(self, rows: History) -> Floats:
        return _likings(rows.kinds, self.grades(rows.values), self.kind_weights)


class Summary(NamedTuple):
    """User `u` has the entries from `starts[u]` up to `starts[u + 1]`, newest first.

    A moment is a basket, or a sitting of ratings. `ages` counts the user's items of later moments,
    and `moment_sizes` those of the same one. `kinds` and `likings` are of the most telling row.
    """

    starts: Longs
    items: Ints
    kinds: Kinds
    likings: Floats
    times: Seconds
    ages: Ints
    moment_sizes: Ints


class Taste(NamedTuple):
    """One user. `rows` is their history, oldest first. `weights` has a column for each span."""

    rows: History
    items: Ints
    kinds: Kinds
    likings: Floats
    weights: Floats


def summarise(rows: History, starts: Longs, grading: Grading, item_count: int) -> Summary:
    """For the users whose `rows` begin at `starts`. Each user's rows come oldest first."""
    likings, places = grading.likings(rows), _PLACES.of_at_least(item_count)
    return Summary(
        *_summarise(starts, rows.items, rows.kinds, likings, rows.times, KIND_PRIORITIES, places)
    )


def taste_of(history: History, grading: Grading, item_count: int) -> Taste:
    # Ties are shuffled by a hash, so that the first few of a large moment are a fair sample.
    shuffled = history.items.view(np.uint32) * np.uint32(2654435761)
    rows = history.select(np.argsort(history.times.astype(np.uint64) << 32 | shuffled))
    summary = summarise(rows, np.array((0, len(rows.items))), grading, item_count)
    _, items, kinds, likings, _, ages, moment_sizes = summary
    return Taste(rows, items, kinds, likings, _span_weights(kinds, likings, ages, moment_sizes))


@kernel
def _grades(ratings: Floats, lowest: float, highest: float, mean: float, std: float) -> Floats:
    grades, steps = np.empty_like(ratings), len(_GRADES_ALONG_THE_SCALE) - 1
    for n, rating in enumerate(ratings):
        place = steps * min(max((rating - lowest) / (highest - lowest), 0.0), 1.0)
        below = min(int(place), steps - 1)
        low, high = _GRADES_ALONG_THE_SCALE[below], _GRADES_ALONG_THE_SCALE[below + 1]
        by_spread = _GRADE_AT_THE_MEAN + _GRADE_PER_STD * (rating - mean) / std if std else -1.0
        grades[n] = max(low + (high - low) * (place - below), min(by_spread, 1.0))
    return grades


@kernel
def _likings(kinds: Kinds, grades: Floats, kind_weights: Floats) -> Floats:
    """Overwrites `grades`."""
    for n, kind in enumerate(kinds):
        grades[n] = kind_weights[kind] * (grades[n] if kind == _RATING else 1)
    return grades


@kernel
def _summarise(
    starts: Longs,
    items: Ints,
    kinds: Kinds,
    likings: Floats,
    times: Seconds,
    priorities: Longs,
    places: Ints,
) -> tuple[Longs, Ints, Kinds, Floats, Seconds, Ints, Ints]:
    """`places` is scratch space, for each item's entry counted from 1."""
    size = min(len(items), (len(starts) - 1) * MAX_ITEMS)
    kept_starts, kept = np.empty(len(starts), np.int64), np.empty(size, np.int32)
    kept_kinds, kept_likings = np.empty(size, np.uint8), np.empty(size, np.float32)
    kept_times = np.empty(size, np.uint32)
    ages, moment_sizes = np.empty(size, np.int32), np.empty(size, np.int32)
    count = kept_starts[0] = 0
    for user in range(len(starts) - 1):
        first = count
        for row in range(starts[user + 1] - 1, starts[user] - 1, -1):
            entry = places[items[row]] - 1
            if entry < 0 and count - first < MAX_ITEMS:
                kept[count], kept_times[count] = items[row], times[row]
                kept_kinds[count], kept_likings[count] = kinds[row], likings[row]
                places[items[row]] = count = count + 1
            elif entry >= 0 and priorities[kinds[row]] > priorities[kept_kinds[entry]]:
                kept_kinds[entry], kept_likings[entry] = kinds[row], likings[row]

        moment_start = first
        for entry in range(first, count):
            places[kept[entry]] = 0
            if entry + 1 < count:
                are_ratings = kept_kinds[entry] == kept_kinds[entry + 1] == _RATING
                if kept_times[entry] - kept_times[entry + 1] <= _SITTING_SECONDS * are_ratings:
                    continue
            for member in range(moment_start, entry + 1):
                ages[member], moment_sizes[member] = moment_start - first, entry + 1 - moment_start
            moment_start = entry + 1
        kept_starts[user + 1] = count
    return (
        kept_starts,
        kept[:count],
        kept_kinds[:count],
        kept_likings[:count],
        kept_times[:count],
        ages[:count],
        moment_sizes[:count],
    )


@kernel
def _span_weights(kinds: Kinds, likings: Floats, ages: Ints, moment_sizes: Ints) -> Floats:
    """A span's weights sum to 1 if all in it was fully liked. A moment's items share theirs."""
    weights = np.empty((len(kinds), len(_REACHES)), np.float32)
    came_across = 0.0
    for liking in likings:
        came_across = _CAME_ACROSS if liking > 0 else came_across
    for span, reach in enumerate(_REACHES):
        total, share = 1e-20, 0.0
        for n in range(len(kinds)):
            if n == ages[n]:
                size = moment_sizes[n]
                share = (
                    (np.exp(-n / reach) - np.exp(-(n + size) / reach)) / size
                    if n < 20 * reach
                    else 0.0
                )
            is_graded, weight = kinds[n] == _RATING or likings[n] < 0, max(likings[n], 0.0)
            if span == UNLIKED:
                weight = max(LIKED_GRADE - likings[n], 0.0) if is_graded else 0.0
            elif span == ALL and kinds[n] == _RATING:
                weight = came_across + (1 - came_across) * weight
            weights[n, span] = share * weight
            total += share * (1.0 if is_graded else likings[n])
        for n in range(len(kinds)):
            weights[n, span] /= total
    return weights
