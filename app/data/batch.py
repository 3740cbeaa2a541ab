"""Feedback on its way into the store, and the rule for a repeated pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.data.aliases import Doubles, Ints, Kinds, Longs, Seconds
from app.data.feedback import Kind, is_rating

# Times are Unix milliseconds, or one of these. Among rows for one slot and day, `UNDATED` loses to
# any other and `ON_ARRIVAL` beats it. The second is stored as the time of the write.
UNDATED = -1
ON_ARRIVAL = np.iinfo(np.int64).max
DAY_SECONDS = 86_400


class FeedbackRow(NamedTuple):
    user_id: str
    item_id: str
    kind: Kind
    value: float
    time: int


@dataclass(frozen=True)
class Batch:
    """Checked rows in the order written. `users` and `items` index the lists of distinct ids."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    users: Ints
    items: Ints
    kinds: Kinds
    values: Doubles
    times: Longs
    # Of a file, each item's earliest time in all its batches, so that an item is dated only once.
    earliest_in_file: Longs | None = None

    @classmethod
    def of(cls, rows: Sequence[FeedbackRow]) -> Batch:
        users: dict[str, int] = {}
        items: dict[str, int] = {}
        user_numbers = [users.setdefault(row.user_id, len(users)) for row in rows]
        item_numbers = [items.setdefault(row.item_id, len(items)) for row in rows]
        return cls(
            list(users),
            list(items),
            np.array(user_numbers, np.int32),
            np.array(item_numbers, np.int32),
            np.array([row.kind for row in rows], np.uint8),
            np.array([row.value for row in rows], np.float64),
            np.array([row.time for row in rows], np.int64),
        )

    def __len__(self) -> int:
        return len(self.users)

    def earliest_times(self) -> Longs:
        """For each of `item_ids`. It is `ON_ARRIVAL` for an item without a dated row."""
        if self.earliest_in_file is not None:
            return self.earliest_in_file
        earliest, is_dated = np.full(len(self.item_ids), ON_ARRIVAL), self.times != UNDATED
        np.minimum.at(earliest, self.items[is_dated], self.times[is_dated])
        return earliest


# A slot packs a user, one of 32 kinds, and one of 134 million items into 64 bits.
USER_SHIFT, KIND_SHIFT = 32, 27
MAX_ITEMS = 2**KIND_SHIFT


def slots(users: Ints | Longs, kinds: Kinds, items: Ints | Longs) -> Longs:
    """One number for each user, kind and item, sorting in that order."""
    return users.astype(np.int64) << USER_SHIFT | kinds.astype(np.int64) << KIND_SHIFT | items


def days_of(kinds: Kinds, times: Longs) -> Longs:
    """A slot holds one row a day. That is an event's UTC day, -1 if undated, and 0 for a rating."""
    return np.where(is_rating(kinds), 0, times // (1000 * DAY_SECONDS))


def winners(row_slots: Longs, days: Longs, times: Longs | Seconds) -> Longs:
    """The row that stays for each slot and day, in their order: the later time, or later row."""
    order = np.lexsort((times, days, row_slots))
    is_last = (np.diff(row_slots[order], append=-1) != 0) | (np.diff(days[order], append=0) != 0)
    rows: Longs = order[is_last]
    return rows


def to_seconds(times: Longs) -> Seconds:
    """Times as models see them: whole seconds, and 0 for undated."""
    return np.minimum(np.maximum(times // 1000, 0), 2**32 - 1).astype(np.uint32)
