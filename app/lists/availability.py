"""Which items may be listed now: those that are available, published and not yet expired."""

import numpy as np

from app.data.aliases import Longs, Mask
from app.data.fields import now_ms
from app.data.items import Item
from app.lists.arrays import with_room

_ALWAYS, _NEVER = -1, 2**63 - 1  # for an item without `published_at`, and without `expires_at`


class Availability:
    """`is_listed` holds from `_as_of` until the next date that any item has. It has spare room."""

    def __init__(self) -> None:
        self.is_listed: Mask = np.zeros(0, np.bool_)
        self._is_available: Mask = np.zeros(0, np.bool_)
        self._published: Longs = np.zeros(0, np.int64)
        self._expires: Longs = np.zeros(0, np.int64)
        self._as_of, self._next_date = now_ms(), _NEVER

    def put(self, item: Item) -> None:
        key = item.key
        if key >= len(self.is_listed):
            self.is_listed = with_room(self.is_listed, key + 1)
            self._is_available = with_room(self._is_available, key + 1)
            self._published = with_room(self._published, key + 1)
            self._expires = with_room(self._expires, key + 1)
        published = _ALWAYS if item.published_at is None else item.published_at
        expires = _NEVER if item.expires_at is None else item.expires_at
        self._is_available[key] = item.available
        self._published[key], self._expires[key] = published, expires
        self.is_listed[key] = item.available and published <= self._as_of < expires
        for date in (published, expires):
            if self._as_of < date < self._next_date:
                self._next_date = date

    def described(self, item: Item) -> Item:
        """The item, with what was put for its key."""
        published, expires = int(self._published[item.key]), int(self._expires[item.key])
        return item._replace(
            available=bool(self._is_available[item.key]),
            published_at=None if published == _ALWAYS else published,
            expires_at=None if expires == _NEVER else expires,
        )

    def follow_clock(self) -> bool:
        """True if a date has passed, or the clock was set back."""
        before, now = self._as_of, now_ms()
        self._as_of = now
        if before <= now < self._next_date:
            return False
        self.is_listed = self._is_available & (self._published <= now) & (now < self._expires)
        self._next_date = min(
            int(dates[dates > now].min(initial=_NEVER))
            for dates in (self._published, self._expires)
        )
        return True
