"""Ratings and events as column arrays: one user's `History`, and everyone's `TrainingData`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from app.data.arrays import Floats, Ints, Kinds, Longs, Mask, Seconds


class Kind(IntEnum):
    """The numbers are stored, so they never change."""

    RATING = 0
    VIEW = 1
    CLICK = 2
    PURCHASE = 3
    DISMISS = 4


EVENT_KINDS = {kind.name.lower(): kind for kind in Kind if kind is not Kind.RATING}


class RatingRange(NamedTuple):
    lowest: float
    highest: float

    def joined(self, other: "RatingRange") -> "RatingRange":
        return RatingRange(min(self.lowest, other.lowest), max(self.highest, other.highest))

    def __str__(self) -> str:
        return f"{self.lowest:g} to {self.highest:g}"


# It leaves out 0, which often means "not rated".
DEFAULT_SCALE = RatingRange(0.5, 5.0)


class History(NamedTuple):
    """One row for each item and kind. An event's value is 0, and so is an undated row's time."""

    items: Ints
    kinds: Kinds
    values: Floats
    times: Seconds

    @classmethod
    def of(
        cls, items: ArrayLike, kinds: ArrayLike, values: ArrayLike, times: ArrayLike
    ) -> "History":
        return cls(
            np.ascontiguousarray(items, np.int32),
            np.ascontiguousarray(kinds, np.uint8),
            np.ascontiguousarray(values, np.float32),
            np.ascontiguousarray(times, np.uint32),
        )

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, rows: Mask | Longs | slice) -> "History":
        return History(self.items[rows], self.kinds[rows], self.values[rows], self.times[rows])

    def ratings(self) -> "History":
        return self.select(self.kinds == 0) if np.count_nonzero(self.kinds) else self


NO_HISTORY = History.of([], [], [], [])


@dataclass(frozen=True)
class TrainingData:
    """The columns of `History` for all users, sorted by user. Users and items may have no rows."""

    users: Ints
    items: Ints
    kinds: Kinds
    values: Floats
    times: Seconds
    user_count: int
    item_tags: Sequence[tuple[str, ...]]

    @classmethod
    def of(
        cls, users: ArrayLike, rows: History, item_tags: Sequence[tuple[str, ...]]
    ) -> "TrainingData":
        """From rows in any order, with users numbered from 0."""
        users = np.ascontiguousarray(users, np.int32)
        if (users[1:] < users[:-1]).any():
            order = np.argsort(users, kind="stable")
            users, rows = users[order], rows.select(order)
        return cls(users, *rows, int(users[-1]) + 1 if len(users) else 0, item_tags)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def item_count(self) -> int:
        return len(self.item_tags)

    @property
    def rows(self) -> History:
        return History(self.items, self.kinds, self.values, self.times)

    @cached_property
    def user_starts(self) -> Longs:
        """User `u` has the rows from `user_starts[u]` up to `user_starts[u + 1]`."""
        return np.searchsorted(self.users, np.arange(self.user_count + 1, dtype=np.int32))

    def ratings(self) -> "TrainingData":
        return self.select(self.kinds == 0) if self.kinds.any() else self

    def select(self, rows: Mask) -> "TrainingData":
        """A part of the rows, with users and items numbered as before."""
        return replace(self, users=self.users[rows], **self.rows.select(rows)._asdict())

    def history(self, user: int) -> History:
        return self.rows.select(slice(self.user_starts[user], self.user_starts[user + 1]))
