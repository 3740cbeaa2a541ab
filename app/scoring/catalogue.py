"""The live catalogue in memory, and the one check of what may appear in a list."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from cachetools import FIFOCache

from app.data.arrays import Ints, Kinds, Longs, Mask
from app.data.feedback import History, Kind
from app.data.items import Item
from app.scoring.jit import kernel

_TAG_MASK_BYTES = 64 * 2**20
_RATING, _PURCHASE, _DISMISS = int(Kind.RATING), int(Kind.PURCHASE), int(Kind.DISMISS)


class Filters(NamedTuple):
    tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None


class Catalogue:
    """Columns indexed by item key. A change costs in proportion to the items that changed."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.keys: dict[str, int] = {}
        self.ids: list[str] = []
        self.titles: list[str | None] = []
        self.tags: list[tuple[str, ...]] = []
        self._available = bytearray()
        self._deleted = bytearray()
        self._tagged: dict[str, set[int]] = {}
        self._tag_masks: FIFOCache[str, Mask] = FIFOCache(_TAG_MASK_BYTES, len)
        self.apply(items)

    def __len__(self) -> int:
        return len(self.ids)

    def apply(self, items: Iterable[Item]) -> None:
        """Takes changed items. New ones must come in the order of their keys."""
        for item in items:
            if item.key == len(self):
                self.titles.append(None)
                self.tags.append(())
                self._available.append(False)
                self._deleted.append(False)
                self.ids.append(item.id)
                self.keys[item.id] = item.key
            self.titles[item.key] = item.title
            self._available[item.key] = item.available
            self._deleted[item.key] = item.deleted
            if item.tags != self.tags[item.key]:
                self._retag(item.key, item.tags)

    def eligible(self, history: History, filters: Filters) -> Mask:
        """Available items that pass the filters, and that the user is not finished with."""
        mask = np.frombuffer(bytearray(self._available), np.bool_)
        for tag in filters.tags:
            mask &= self.tag_mask(tag)
        for tag in filters.exclude_tags:
            mask &= ~self.tag_mask(tag)
        if filters.exclude:
            mask[self.known(filters.exclude)] = False
        if filters.candidates is not None:
            offered = np.zeros_like(mask)
            offered[self.known(filters.candidates)] = True
            mask &= offered
        _drop_finished(mask, history.items, history.kinds)
        return mask

    def is_deleted(self, key: int) -> bool:
        return bool(self._deleted[key])

    def item(self, key: int) -> Item:
        flags = bool(self._available[key]), self.is_deleted(key)
        return Item(key, self.ids[key], self.titles[key], self.tags[key], *flags)

    def listed(self, tags: Sequence[str]) -> Longs:
        """The keys of the items that have all the tags and are not deleted."""
        mask = ~np.frombuffer(bytes(self._deleted), np.bool_)
        for tag in tags:
            mask &= self.tag_mask(tag)
        return np.flatnonzero(mask)

    def titled(self, text: str, keys: Longs) -> Longs:
        """Those of the keys whose title holds the text, in any case."""
        text, titles = text.casefold(), self.titles
        return (
            keys[[text in (titles[key] or "").casefold() for key in keys.tolist()]]
            if text
            else keys
        )

    def known(self, ids: Iterable[str]) -> Ints:
        return np.array([self.keys[id] for id in ids if id in self.keys], np.int32)

    def tag_mask(self, tag: str) -> Mask:
        """Not a copy, so it is only to be read."""
        mask, size = self._tag_masks.get(tag), len(self.ids)
        if mask is None or len(mask) < size:
            mask = np.zeros(size + size // 16 + 1024, np.bool_)  # with room for new items
            mask[list(self._tagged.get(tag, ()))] = True
            self._tag_masks[tag] = mask
        return mask[:size]

    def _retag(self, key: int, tags: tuple[str, ...]) -> None:
        for tag in set(self.tags[key]).symmetric_difference(tags):
            self._tagged.setdefault(tag, set()).symmetric_difference_update((key,))
            if (mask := self._tag_masks.get(tag)) is not None and key < len(mask):
                mask[key] = tag in tags
        self.tags[key] = tags


@kernel
def _drop_finished(mask: Mask, items: Ints, kinds: Kinds) -> None:
    for row in range(len(items)):
        if kinds[row] in (_RATING, _PURCHASE, _DISMISS):
            mask[items[row]] = False
