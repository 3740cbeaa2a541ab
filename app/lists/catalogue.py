"""The live catalogue in memory, and the one check of what may appear in a list."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from app.data.aliases import Doubles, Ints, Longs, Mask
from app.data.feedback import History, shows_interest
from app.data.items import CatalogueChanges, Item, moved_checksum
from app.data.properties import from_json
from app.lists.availability import Availability
from app.lists.properties import PropertyIndex
from app.lists.where import PUBLISHED_AT, TAGS, Where
from app.lists.words import WordIndex

_ITEMS_INDEXED_AT_ONCE = 5000  # which bounds the memory for their words

Seen = Literal["hide", "include", "only"]


class Filters(NamedTuple):
    tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    seen: Seen = "hide"
    where: Where | None = None


class Catalogue:
    """Columns indexed by item key. A change costs in proportion to the items that changed."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.keys: dict[str, int] = {}
        self.ids: list[str] = []
        self.titles: list[str | None] = []
        self.tags: list[tuple[str, ...]] = []
        self.properties: list[str | None] = []  # as JSON
        self.words = WordIndex()
        self.index = PropertyIndex()
        self._availability = Availability()
        self._text_hashes = array("q")
        self._deleted = bytearray()
        self._revisions = array("q")
        self.revision = self.checksum = 0  # the database's, when this was last level with it
        self._version = 0
        self.apply(items)

    def __len__(self) -> int:
        return len(self.ids)

    def version(self) -> int:
        """Rises with each change, and whenever an item's date passes."""
        self._version += self._availability.follow_clock()
        return self._version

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
        self._version = self.version() + 1
        reworded = []
        for item in items:
            self._put(item)
            if self._text_hashes[item.key] != (text_hash := hash(item.text)):
                self._text_hashes[item.key] = text_hash
                reworded.append(item)
        for start in range(0, len(reworded), _ITEMS_INDEXED_AT_ONCE):
            self.words.put(reworded[start : start + _ITEMS_INDEXED_AT_ONCE])
        return np.array([item.key for item in reworded], np.int32)

    def eligible(self, history: History, filters: Filters) -> Mask:
        """Items on offer now that pass the filters. What the user has dismissed never does."""
        self.version()
        mask = self._availability.is_listed[: len(self)].copy()
        self._narrow(mask, filters)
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
        item = Item(key, self.ids[key], self.titles[key], self.tags[key])
        item = item._replace(deleted=self.is_deleted(key), properties=self.properties[key])
        return self._availability.described(item)

    def publication_times(self) -> Doubles:
        """Each item's `published_at`, or else its first appearance."""
        return self.index.numbers(PUBLISHED_AT)[: len(self)]

    def matching(self, where: Where) -> Mask:
        return self.index.matching(where, len(self))

    def search(self, filters: Filters) -> Longs:
        """The keys of the items that pass the tags and `where`, and are not deleted."""
        mask = ~self.deleted()
        self._narrow(mask, filters)
        return np.flatnonzero(mask)

    def keys_of(self, ids: Iterable[str]) -> Ints:
        return np.array([self.keys[id] for id in ids if id in self.keys], np.int32)

    def _narrow(self, mask: Mask, filters: Filters) -> None:
        for tag in filters.tags:
            mask &= self.index.tagged([tag], len(self))
        if filters.exclude_tags:
            mask &= ~self.index.tagged(filters.exclude_tags, len(self))
        if filters.where:
            mask &= self.matching(filters.where)

    def _put(self, item: Item) -> None:
        key, is_new = item.key, item.key == len(self)
        old_tags = None if is_new else self.tags[key]
        old_time = None if is_new else int(self.index.numbers(PUBLISHED_AT)[key])
        if is_new:
            self._append(item.id)
        self.index.change(key, TAGS, old_tags, item.tags)
        self.index.change(key, PUBLISHED_AT, old_time, item.publication_time)
        if item.properties != self.properties[key]:
            old, new = from_json(self.properties[key]), from_json(item.properties)
            for name in old.keys() | new.keys():
                self.index.change(key, name, old.get(name), new.get(name))
        self._availability.put(item)
        self.titles[key], self.tags[key] = item.title, item.tags
        self.properties[key] = item.properties
        self._deleted[key], self._revisions[key] = item.deleted, item.revision

    def _append(self, id: str) -> None:
        """Another thread may be reading, so the catalogue's length grows only at the end."""
        self._revisions.append(0)
        self._text_hashes.append(0)
        self._deleted.append(False)
        self.titles.append(None)
        self.tags.append(())
        self.properties.append(None)
        self.ids.append(id)
        self.keys[id] = len(self) - 1
