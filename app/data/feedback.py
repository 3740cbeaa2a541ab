"""The kinds of feedback, and its rows as arrays: a user's `History`, and all `TrainingData`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from app.data.aliases import Floats, Ints, Kinds, Longs, Mask, Seconds
from app.data.items import Item


class Kind(IntEnum):
    """The numbers are stored, so they never change."""

    RATING = 0
    VIEW = 1
    CLICK = 2
    PURCHASE = 3
    DISMISS = 4
    CART = 5
    LIKE = 6


class KindRule(NamedTuple):
    weight: float  # how much it says of a user's taste. A rating's is multiplied by its grade
    priority: int  # of a user's rows for one item, the highest gives the weight
    shows_interest: bool  # it counts towards popularity and taste; otherwise it hides the item


# The weights are guesses, from which training starts to learn its own.
KIND_RULES = {
    Kind.RATING: KindRule(weight=1.0, priority=7, shows_interest=True),
    Kind.VIEW: KindRule(weight=0.3, priority=1, shows_interest=True),
    Kind.CLICK: KindRule(weight=0.5, priority=2, shows_interest=True),
    Kind.PURCHASE: KindRule(weight=1.0, priority=4, shows_interest=True),
    Kind.DISMISS: KindRule(weight=-0.5, priority=6, shows_interest=False),
    Kind.CART: KindRule(weight=0.8, priority=3, shows_interest=True),
    Kind.LIKE: KindRule(weight=1.0, priority=5, shows_interest=True),
}
# The table's columns as arrays indexed by kind, for NumPy and for kernels.
KIND_WEIGHTS, KIND_PRIORITIES, _SHOWS_INTEREST = map(
    np.array, zip(*KIND_RULES.values(), strict=True)
)

EventType = Literal["view", "click", "cart", "purchase", "like", "dismiss"]
EVENT_KINDS = {name: Kind[name.upper()] for name in get_args(EventType)}


def is_rating(kinds: Kinds) -> Mask:
    return np.equal(kinds, Kind.RATING.value)


def shows_interest(kinds: Kinds) -> Mask:
    return _SHOWS_INTEREST[kinds]


class RatingRange(NamedTuple):
    lowest: float
    highest: float

    def joined(self, other: RatingRange) -> RatingRange:
        return RatingRange(min(self.lowest, other.lowest), max(self.highest, other.highest))

    def __str__(self) -> str:
        return f"{self.lowest:g} to {self.highest:g}"


# It leaves out 0, which often means "not rated".
DEFAULT_SCALE = RatingRange(0.5, 5.0)


class History(NamedTuple):
    """A user's rows. An event's value is 0, and so is an undated row's time."""

    items: Ints
    kinds: Kinds
    values: Floats
    times: Seconds

    @classmethod
    def of(cls, items: ArrayLike, kinds: ArrayLike, values: ArrayLike, times: ArrayLike) -> History:
        return cls(
            np.ascontiguousarray(items, np.int32),
            np.ascontiguousarray(kinds, np.uint8),
            np.ascontiguousarray(values, np.float32),
            np.ascontiguousarray(times, np.uint32),
        )

    @classmethod
    def joined(cls, parts: Sequence[History]) -> History:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, rows: Mask | Longs | slice) -> History:
        return History(self.items[rows], self.kinds[rows], self.values[rows], self.times[rows])

    @property
    def has_events(self) -> bool:
        return bool(np.count_nonzero(self.kinds))  # a rating's kind is 0

    def ratings(self) -> History:
        return self.select(is_rating(self.kinds)) if self.has_events else self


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
    catalogue: Sequence[Item] = ()  # `Item.as_learned`, where more than their tags is known

    @classmethod
    def of(
        cls, users: ArrayLike, rows: History, item_tags: Sequence[tuple[str, ...]]
    ) -> TrainingData:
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

    @property
    def has_events(self) -> bool:
        return self.rows.has_events

    @property
    def has_ratings(self) -> bool:
        return bool(is_rating(self.kinds).any())

    @cached_property
    def user_starts(self) -> Longs:
        """User `u` has the rows from `user_starts[u]` up to `user_starts[u + 1]`."""
        return np.searchsorted(self.users, np.arange(self.user_count + 1, dtype=np.int32))

    def ratings(self) -> TrainingData:
        return self.select(is_rating(self.kinds)) if self.has_events else self

    def in_time_order(self) -> TrainingData:
        """With each user's rows oldest first. If they are so already, nothing is copied."""
        keys = self.users.astype(np.int64) << 32 | self.times
        if (keys[1:] >= keys[:-1]).all():
            return self
        return replace(self, **self.rows.select(np.argsort(keys, kind="stable"))._asdict())

    def interest_counts(self) -> Floats:
        """Each item's number of rows that show interest."""
        counted = self.items[shows_interest(self.kinds)]
        return np.bincount(counted, minlength=self.item_count).astype(np.float32)

    def select(self, rows: Mask) -> TrainingData:
        """A part of the rows, with users and items numbered as before."""
        return replace(self, users=self.users[rows], **self.rows.select(rows)._asdict())

    def history(self, user: int) -> History:
        return self.rows.select(slice(self.user_starts[user], self.user_starts[user + 1]))
