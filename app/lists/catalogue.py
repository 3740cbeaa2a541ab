"""The live catalogue in memory, and the one check of what may appear in a list."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from cachetools import FIFOCache

from app.data.aliases import Ints, Longs, Mask
from app.data.feedback import History, shows_interest
from app.data.items import CatalogueChanges, Item, moved_checksum
from app.lists.words import WordIndex

_TAG_MASK_BYTES = 64 * 2**20  # for the masks of the tags that filters have used
_ITEMS_INDEXED_AT_ONCE = 5000  # which bounds the memory for their words

Seen = Literal["hide", "include", "only"]


class Filters(NamedTuple):
    tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    seen: Seen = "hide"


class Catalogue:
    """Columns indexed by item key. A change costs in proportion to the items that changed."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.keys: dict[str, int] = {}
        self.ids: list[str] = []
        self.titles: list[str | None] = []
        self.tags: list[tuple[str, ...]] = []
        self.words = WordIndex()
        self._text_hashes = array("q")
        self._available = bytearray()
        self._deleted = bytearray()
        self._revisions = array("q")
        self._tagged: defaultdict[str, set[int]] = defaultdict(set)
        self._tag_masks: FIFOCache[str, Mask] = FIFOCache(_TAG_MASK_BYTES, len)
        self.revision = self.checksum = 0  # the database's, when this was last level with it
        self.version = 0  # rises with each change
        self.apply(items)

    def __len__(self) -> int:
        return len(self.ids)

    def leads_to(self, changes: CatalogueChanges) -> bool:
        """Whether this copy and the changes add up to the database's catalogue."""
        known = [item for item in changes.items if item.key < len(self)]
        if changes.revision < self.revision or any(self.ids[i.key] != i.id for i in known):
            return False
        gained = sum(item.revision for item in changes.items)
        lost = sum(self._revisions[item.key] for item in known)
        return moved_checksum(self.checksum, gained - lost) == changes.checksum

    def changed_since(self, revision: int) -> Ints:
        return np.flatnonzero(np.array(self._revisions) > revision).astype(np.int32)

    def apply(self, items: Iterable[Item]) -> Ints:
        """Takes changed items, new ones in key order. Gives the keys of those with new text."""
        self.version += 1
        reworded = []
        for item in items:
            if item.key == len(self):
                self._revisions.append(0)
                self._text_hashes.append(0)
                self.titles.append(None)
                self.tags.append(())
                self._available.append(False)
                self._deleted.append(False)
                self.ids.append(item.id)
                self.keys[item.id] = item.key
            self.titles[item.key] = item.title
            self._available[item.key] = item.available
            self._deleted[item.key] = item.deleted
            self._revisions[item.key] = item.revision
            if item.tags != self.tags[item.key]:
                self._retag(item.key, item.tags)
            if self._text_hashes[item.key] != (text_hash := hash(item.text)):
                self._text_hashes[item.key] = text_hash
                reworded.append(item)
        for start in range(0, len(reworded), _ITEMS_INDEXED_AT_ONCE):
            self.words.put(reworded[start : start + _ITEMS_INDEXED_AT_ONCE])
        return np.array([item.key for item in reworded], np.int32)

    def eligible(self, history: History, filters: Filters) -> Mask:
        """Available items that pass the filters. What the user has dismissed never does."""
        mask = np.frombuffer(bytearray(self._available), np.bool_)
        for tag in filters.tags:
            mask &= self.tag_mask(tag)
        for tag in filters.exclude_tags:
            mask &= ~self.tag_mask(tag)
        if filters.exclude:
            mask[self.keys_of(filters.exclude)] = False
        if filters.candidates is not None:
            offered = np.zeros_like(mask)
            offered[self.keys_of(filters.candidates)] = True
            mask &= offered
        if filters.seen == "hide":
            mask[history.items] = False
            return mask
        mask[history.items[~shows_interest(history.kinds)]] = False
        if filters.seen == "only":
            seen = np.zeros_like(mask)
            seen[history.items] = True
            mask &= seen
        return mask

    def deleted(self) -> Mask:
        return np.frombuffer(bytes(self._deleted), np.bool_)

    def is_deleted(self, key: int) -> bool:
        return bool(self._deleted[key])

    def item(self, key: int) -> Item:
        flags = bool(self._available[key]), self.is_deleted(key)
        return Item(key, self.ids[key], self.titles[key], self.tags[key], *flags)

    def with_tags(self, tags: Sequence[str]) -> Longs:
        """The keys of the items that have all the tags and are not deleted."""
        mask = ~self.deleted()
        for tag in tags:
            mask &= self.tag_mask(tag)
        return np.flatnonzero(mask)

    def with_title(self, text: str, keys: Longs) -> Longs:
        """Those of the keys whose title holds the text, in any case."""
        if not text:
            return keys
        text, titles = text.casefold(), self.titles
        return keys[[text in (titles[key] or "").casefold() for key in keys.tolist()]]

    def keys_of(self, ids: Iterable[str]) -> Ints:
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
        for tag in self.tags[key]:
            self._tagged[tag].discard(key)
        for tag in tags:
            self._tagged[tag].add(key)
        if self._tag_masks:
            for tag in self.tags[key] + tags:
                if (mask := self._tag_masks.get(tag)) is not None and key < len(mask):
                    mask[key] = tag in tags
        self.tags[key] = tags
