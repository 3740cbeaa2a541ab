"""Items of the catalogue, and changes to them."""

from typing import NamedTuple, NotRequired, TypedDict

from app.data.aliases import Doubles
from app.data.properties import PropertyChanges, merged


class ItemUpdate(TypedDict):
    """Fields left out keep their value. Only `deleted: False` brings a deleted item back."""

    item_id: str
    title: NotRequired[str | None]
    description: NotRequired[str | None]
    tags: NotRequired[list[str]]
    available: NotRequired[bool]
    deleted: NotRequired[bool]
    properties: NotRequired[PropertyChanges | None]
    published_at: NotRequired[int | None]
    expires_at: NotRequired[int | None]
    first_seen_at: NotRequired[int]  # counts only if it is earlier than the stored one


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
    properties: str | None = None  # as JSON
    published_at: int | None = None
    expires_at: int | None = None
    first_seen_at: int = 0  # when it was first written, or the time of its earliest feedback

    @property
    def publication_time(self) -> int:
        return self.first_seen_at if self.published_at is None else self.published_at

    @property
    def text(self) -> tuple[str | None, str | None, tuple[str, ...]]:
        """All that lists learn from."""
        return self.title, self.description, self.tags

    @property
    def as_learned(self) -> Item:
        """Without what only decides where and when it is listed."""
        text = self.title, self.tags
        return Item(self.key, self.id, *text, deleted=self.deleted, description=self.description)

    def updated(self, update: ItemUpdate) -> Item:
        first_seen_at = min(update.get("first_seen_at", self.first_seen_at), self.first_seen_at)
        if update.get("deleted", self.deleted):
            blank = Item(self.key, self.id, available=False, deleted=True)
            return blank._replace(revision=self.revision, first_seen_at=first_seen_at)
        properties = self.properties
        if "properties" in update:
            properties = merged(self.id, properties, update["properties"])
        return Item(
            self.key,
            self.id,
            title=update.get("title", self.title) or None,
            description=update.get("description", self.description) or None,
            tags=tuple(dict.fromkeys(update.get("tags", self.tags))),
            available=update.get("available", self.available or self.deleted),
            revision=self.revision,
            properties=properties,
            published_at=update.get("published_at", self.published_at),
            expires_at=update.get("expires_at", self.expires_at),
            first_seen_at=first_seen_at,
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
