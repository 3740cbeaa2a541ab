"""Items of the catalogue, and changes to them."""

from typing import NamedTuple, NotRequired, TypedDict

from app.data.aliases import Doubles


class ItemUpdate(TypedDict):
    """Fields left out keep their value. Only `deleted: False` brings a deleted item back."""

    item_id: str
    title: NotRequired[str | None]
    description: NotRequired[str | None]
    tags: NotRequired[list[str]]
    available: NotRequired[bool]
    deleted: NotRequired[bool]


class Item(NamedTuple):
    """`key` counts from 0 without gaps and is never reused: it is the item's row in every array."""

    key: int
    id: str
    title: str | None = None
    tags: tuple[str, ...] = ()
    available: bool = True
    deleted: bool = False
    revision: int = 0  # of the write that last changed it
    description: str | None = None

    @property
    def text(self) -> tuple[str | None, str | None, tuple[str, ...]]:
        """All that lists learn from."""
        return self.title, self.description, self.tags

    def updated(self, update: ItemUpdate) -> "Item":
        if update.get("deleted", self.deleted):
            return Item(self.key, self.id, available=False, deleted=True, revision=self.revision)
        return self._replace(
            title=update.get("title", self.title) or None,
            description=update.get("description", self.description) or None,
            tags=tuple(dict.fromkeys(update.get("tags", self.tags))),
            available=update.get("available", self.available or self.deleted),
            deleted=False,
        )


class Totals(NamedTuple):
    """Each item's feedback so far, indexed by key. Only events that show interest count."""

    rating_counts: Doubles
    event_counts: Doubles
    rating_sums: Doubles


class CatalogueChanges(NamedTuple):
    """Changed items in the order of their keys, and the state of the catalogue with them."""

    items: list[Item]
    revision: int
    checksum: int


def moved_checksum(checksum: int, revision_gain: int) -> int:
    """The catalogue's checksum is a random start plus the sum of its items' revisions.

    A copy of the catalogue that takes in all changes, yet ends at another checksum than the
    database, was copied from writes that the database no longer has.
    """
    return (checksum + revision_gain) % 2**63
