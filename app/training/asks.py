"""The asks of a backtest: moments at which a list is asked for, and what the user did next."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.data.aliases import Kinds, Longs, Mask
from app.data.batch import DAY_SECONDS
from app.data.feedback import History, TrainingData, is_rating, shows_interest
from app.data.splits import at_random, pair_keys
from app.lists.catalogue import Catalogue
from app.lists.signals.trend import Trend
from app.lists.taste import LIKED_GRADE, Grading

# The constants of this file are round guesses.
MAX_ASKS = 6000
_MAX_HIDDEN_ROWS = 40_000  # without times; fewer asks do where each wants many items
_WINDOW_SHARE, _MIN_WINDOW_SHARE = 0.05, 0.01  # of the rows, in one window
# A window grows to hold this many moments and users, up to a share of the log for all windows.
_MIN_WINDOW_MOMENTS, _MIN_WINDOW_USERS = 300, 60
_MAX_WALKED_SHARE = 0.45
_WINDOWS, _MAX_ROWS_FOR_WINDOWS = 3, 500_000  # a larger log has one window, since each takes a fit
_MAX_HISTORY_ROWS = 5_000_000  # over the asks of a window, so that a robot cannot slow it down
_SHORT_VISIT_ROWS = 5
_HIDDEN_SHARE, _MAX_HIDDEN_USERS = 0.2, 3000  # without times
_NEW_ITEM_SHARE = 0.05


class Ask(NamedTuple):
    """A list for `user`, who then gave the feedback `wanted`. `exists` marks the items to draw on.

    The trend and the mask move on with the walk, so they are good only until the next ask.
    """

    user: int
    history: History
    wanted: History
    trend: Trend
    exists: Mask
    among_new_items: bool = False


def is_liked(rows: History, grading: Grading) -> Mask:
    liked = np.where(is_rating(rows.kinds), grading.grades(rows.values) >= LIKED_GRADE, True)
    return liked & shows_interest(rows.kinds)


def is_short_visit(earlier_rows: Longs | int, kinds: Kinds) -> Mask:
    """Anonymous visitors can far outnumber the users who rate or keep coming back."""
    return ~is_rating(kinds) & (earlier_rows < _SHORT_VISIT_ROWS)


def trend_of(data: TrainingData) -> Trend:
    """What a server that holds these rows would count."""
    counted = _counted_in_trend(data)
    return Trend(data.times[counted], data.items[counted])


def _counted_in_trend(data: TrainingData) -> Longs:
    """Each user's first dated row of a day for an item."""
    rows = np.flatnonzero(shows_interest(data.kinds) & (data.times > 0))
    if not data.has_events:
        return rows
    pairs, days = pair_keys(data.users[rows], data.items[rows]), data.times[rows] // DAY_SECONDS
    order = np.argsort(pairs, kind="stable")
    is_first = (np.diff(pairs[order], prepend=-1) != 0) | (np.diff(days[order], prepend=0) != 0)
    counted: Longs = rows[order[is_first]]
    return np.sort(counted)


class Timeline:
    """A log as moments in time order. A moment is all that one user did in one second.

    `data` has each user's rows oldest first.
    """

    def __init__(self, data: TrainingData, grading: Grading) -> None:
        self.data = data
        is_first = (np.diff(data.users, prepend=-1) != 0) | (np.diff(data.times, prepend=0) != 0)
        starts = np.flatnonzero(is_first).astype(np.int32)
        # Moments of one second are shuffled.
        shuffled = data.users[starts].view(np.uint32) * np.uint32(2654435761)
        order = np.argsort(data.times[starts].astype(np.uint64) << 32 | shuffled)
        sizes = np.diff(starts, append=np.int32(len(data)))
        self.starts, self.sizes = starts[order], sizes[order]
        self.has_like = np.logical_or.reduceat(is_liked(data.rows, grading), starts)[order]
        self.earlier_rows = self.starts - data.user_starts[data.users[self.starts]]
        self.is_short_visit = is_short_visit(self.earlier_rows, data.kinds[self.starts])
        self.moment_of_row = np.empty(len(starts), np.int32)
        self.moment_of_row[order] = np.arange(len(starts))
        self.moment_of_row = self.moment_of_row.repeat(sizes)
        self.is_counted = np.zeros(len(data), np.bool_)
        self.is_counted[_counted_in_trend(data)] = True

    def __len__(self) -> int:
        return len(self.starts)

    def moment_at(self, share: float) -> int:
        """The moment before which this share of the rows lies."""
        return int(np.searchsorted(np.cumsum(self.sizes), share * len(self.data)))

    def sample(self, first: int, end: int, count: int) -> Longs:
        """Moments to ask before. Short visits get at most half, unless the others are too few."""
        moments = first + np.flatnonzero(self.has_like[first:end])
        moments = np.random.default_rng(first).permutation(moments)
        is_short = self.is_short_visit[moments]
        most_short = count - min(int(np.count_nonzero(~is_short)), count // 2)
        moments = moments[~is_short | (np.cumsum(is_short) <= most_short)][:count]
        return np.sort(moments[np.cumsum(self.earlier_rows[moments]) <= _MAX_HISTORY_ROWS])


class Walk:
    """An ask before each of a timeline's `moments`. An item exists from its first feedback.

    It does not keep the timeline, which takes more memory than the rows themselves.
    """

    def __init__(self, timeline: Timeline, moments: Longs) -> None:
        self._data = data = timeline.data
        self._starts, self._sizes = timeline.starts[moments], timeline.sizes[moments]
        first, last = (moments[0], moments[-1]) if len(moments) else (0, 0)
        is_past = timeline.moment_of_row < first
        counted = is_past & timeline.is_counted
        self._trend = Trend(data.times[counted], data.items[counted])
        self._exists = np.bincount(data.items[is_past], minlength=data.item_count) > 0

        rows = np.flatnonzero(~is_past & (timeline.moment_of_row < last))
        self._rows = rows = rows[np.argsort(timeline.moment_of_row[rows], kind="stable")]
        self._is_counted = timeline.is_counted[rows]
        self._edges = np.searchsorted(timeline.moment_of_row[rows], moments)

    def asks(self) -> Iterator[Ask]:
        data, trend, exists = self._data, deepcopy(self._trend), self._exists.copy()
        steps = pairwise([0, *self._edges])
        for row, size, (start, end) in zip(self._starts, self._sizes, steps, strict=True):
            passed = self._rows[start:end]
            exists[data.items[passed]] = True
            counted = passed[self._is_counted[start:end]]
            trend.add(data.times[counted], data.items[counted])
            user = int(data.users[row])
            history = data.rows.select(slice(data.user_starts[user], row))
            yield Ask(user, history, data.rows.select(slice(row, row + size)), trend, exists)


@dataclass
class Window:
    """Signals are fitted on the rows that `past` marks, and then answer `asks()`."""

    past: Mask
    asks: Callable[[], Iterator[Ask]]


def windows_of(data: TrainingData, catalogue: Catalogue, grading: Grading) -> list[Window]:
    """The last stretches of the log. If few moments have a past, random rows are hidden instead."""
    timeline = Timeline(data, grading)
    count = _WINDOWS if len(data) <= _MAX_ROWS_FOR_WINDOWS else 1
    edges = len(timeline) - _window_length(timeline, count) * np.arange(count, -1, -1)
    with_a_past = np.count_nonzero(timeline.earlier_rows[edges[0] :])
    if with_a_past < min(_MIN_WINDOW_MOMENTS // 3, data.user_count / 10):
        return [_hidden_at_random(data, catalogue)]
    return [
        Window(
            timeline.moment_of_row < first,
            Walk(timeline, timeline.sample(first, end, MAX_ASKS // count)).asks,
        )
        for first, end in pairwise(edges.tolist())
    ]


def _window_length(timeline: Timeline, count: int) -> int:
    """In moments: short, so that the signals are nearly as fresh as in service, yet enough."""
    others_so_far = np.cumsum(~timeline.is_short_visit[::-1])
    too_few, plenty = np.searchsorted(others_so_far, [_MIN_WINDOW_MOMENTS, 2 * MAX_ASKS // count])
    usual, shortest = (
        len(timeline) - timeline.moment_at(1 - share)
        for share in (_WINDOW_SHARE, _MIN_WINDOW_SHARE)
    )
    if too_few == len(timeline):  # a site of short visits alone
        too_few = _MIN_WINDOW_MOMENTS
    latest_users = timeline.data.users[timeline.starts[::-1][: 100 * _MIN_WINDOW_MOMENTS]]
    first_seen = np.sort(np.unique(latest_users, return_index=True)[1])
    too_few_users = first_seen[:_MIN_WINDOW_USERS][-1]
    length = max(min(usual, plenty), shortest, too_few, too_few_users)
    return int(min(length, _MAX_WALKED_SHARE * len(timeline) / count))


def _hidden_at_random(data: TrainingData, catalogue: Catalogue) -> Window:
    """Hides some rows of some users, and all rows of a few items, which stand for new ones."""
    rng = np.random.default_rng(0)
    counts = np.diff(data.user_starts)
    users = rng.permutation(np.flatnonzero(counts > 1))[:_MAX_HIDDEN_USERS]
    users = users[np.cumsum(counts[users]) * _HIDDEN_SHARE <= _MAX_HIDDEN_ROWS]
    is_sampled = np.isin(data.users, users)
    hidden = is_sampled.copy()
    hidden[is_sampled] = at_random(data.select(is_sampled), _HIDDEN_SHARE)
    is_new = rng.random(data.item_count) < _NEW_ITEM_SHARE
    is_new &= catalogue.words.has_words(data.item_count)
    past = ~hidden & ~is_new[data.items]

    def asks() -> Iterator[Ask]:
        known = data.select(past)
        trend, exists = trend_of(known), np.bincount(known.items, minlength=data.item_count) > 0
        for user in users.tolist():
            rows = slice(data.user_starts[user], data.user_starts[user + 1])
            history, own = known.history(user), data.rows.select(rows)
            is_of_new_item = is_new[own.items]
            yield Ask(user, history, own.select(hidden[rows] & ~is_of_new_item), trend, exists)
            if is_of_new_item.any():
                yield Ask(user, history, own.select(is_of_new_item), trend, is_new, True)

    return Window(past, asks)
