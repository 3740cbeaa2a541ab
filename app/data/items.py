"""Items of the catalogue, and changes to them."""

from typing import NamedTuple, NotRequired, TypedDict


class ItemUpdate(TypedDict):
    """Fields left out keep their value. Only `deleted: False` brings a deleted item back."""

    item_id: str
    title: NotRequired[str | None]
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

    def updated(self, update: ItemUpdate) -> "Item":
        if update.get("deleted", self.deleted):
            return Item(self.key, self.id, available=False, deleted=True)
        return Item(
            self.key,
            self.id,
            update.get("title", self.title) or None,
            tuple(dict.fromkeys(update.get("tags", self.tags))),
            update.get("available", self.available or self.deleted),
        )
