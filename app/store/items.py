"""The catalogue's rows, and each item's running totals.

Totals are kept in blocks of neighbouring keys. A bulk write changes those of thousands of items,
and updating a row for each would cost more than storing the feedback itself.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import sqlalchemy as sa

from app.data.aliases import Doubles, Longs
from app.data.batch import MAX_ITEMS
from app.data.errors import TooLarge
from app.data.fields import now_ms
from app.data.items import CatalogueChanges, Item, ItemUpdate, Totals, moved_checksum
from app.store.bulk import constant, each, pack, read_blobs, run_on_driver, upsert, upsert_blobs
from app.store.database import Store
from app.store.property_names import count_names
from app.store.state import Counters, new_revision
from app.store.tables import item_totals, items, state
from app.store.users import fetch_each

_CHUNK = 20_000  # items read at once
_MANY_CHANGES = 200  # fewer are read within a millisecond or two
# Items in a block of totals. It is stored, so it never changes, and it fits within a Postgres row.
_BLOCK = 64
_EMPTY_BLOCK = np.zeros((_BLOCK, len(Totals._fields))).tobytes()
_ITEMS = sa.select(*(items.c[name] for name in Item._fields))
_NAMED = items.c.id.in_(sa.select(each(sa.Text)))
_FIND_ITEMS = _ITEMS.where(_NAMED)
_FIND_KEYS = sa.select(items.c.id, items.c.key, items.c.first_seen_at).where(_NAMED)
_WITH_TOTALS = (
    sa.select(item_totals.c.data, *_ITEMS.selected_columns)
    .outerjoin_from(items, item_totals, item_totals.c.key == items.c.key // constant(_BLOCK))
    .where(_NAMED)
)
_SINCE = sa.select(each(sa.BigInteger)).scalar_subquery()
_CHANGES = sa.select(
    state.c.catalogue_revision, state.c.catalogue_checksum, *_ITEMS.selected_columns
).outerjoin_from(state, items, items.c.revision > _SINCE)
_FEW_CHANGES = _CHANGES.suffix_with(f"LIMIT {_MANY_CHANGES}")


class RatedItem(NamedTuple):
    item: Item
    rating_count: int
    rating_sum: float


def write_items(store: Store, updates: Sequence[ItemUpdate]) -> set[str]:
    """Applies the updates in order, all or none. Gives the ids of the items that took them."""
    with new_revision(store) as (connection, counters):
        ids = [update["item_id"] for update in updates]
        before = {
            item.id: item for item in _items(run_on_driver(connection, _FIND_ITEMS, pack(ids)))
        }
        after: dict[str, Item] = {}
        now = now_ms()
        for id, update in zip(ids, updates, strict=True):
            if id not in before:
                before[id] = _new_item(counters, id, now)
            item = after.get(id, before[id])
            after[id] = item.updated(update)
            counters.changes += (after[id].text, after[id].deleted) != (item.text, item.deleted)
        changed = [item for item in after.values() if item != before[item.id] or not item.revision]
        count_names(connection, ((before[item.id].properties, item.properties) for item in changed))
        _save(connection, counters, changed)
    return {u["item_id"] for u in updates if "deleted" in u or not after[u["item_id"]].deleted}


def item_keys(connection: sa.Connection, counters: Counters, seen_at: dict[str, int]) -> Longs:
    """The keys of items that were seen at these times. Those not yet known are created."""
    found = run_on_driver(connection, _FIND_KEYS, pack([*seen_at])).fetchall()
    keys: dict[str, int] = {id: key for id, key, _ in found}
    changed = [_new_item(counters, id, time) for id, time in seen_at.items() if id not in keys]
    keys.update((item.id, item.key) for item in changed)
    if older := [id for id, _, first_seen_at in found if seen_at[id] < first_seen_at]:
        for item in _items(run_on_driver(connection, _FIND_ITEMS, pack(older))):
            changed.append(item._replace(first_seen_at=seen_at[item.id]))
    _save(connection, counters, changed)
    return np.array([keys[id] for id in seen_at], np.int64)


def find_keys(connection: sa.Connection, ids: Sequence[str]) -> dict[str, int]:
    return {id: key for id, key, _ in run_on_driver(connection, _FIND_KEYS, pack(ids))}


def read_items(store: Store, ids: Sequence[str]) -> list[RatedItem | None]:
    """None for an id that is not known."""
    rows = fetch_each(store, _WITH_TOTALS, ids)
    found = {}
    for item, (block, *_) in zip(_items(row[1:] for row in rows), rows, strict=True):
        totals = np.frombuffer(block or _EMPTY_BLOCK, "<f8").reshape(_BLOCK, -1)
        count, _, total = totals[item.key % _BLOCK].tolist()
        found[item.id] = RatedItem(item, int(count), total)
    return [found.get(id) for id in ids]


def count_known(store: Store, ids: Sequence[str]) -> int:
    with store.consistent_read() as connection:
        return len(find_keys(connection, ids))


def read_descriptions(store: Store, keys: list[int]) -> dict[int, str | None]:
    with store.read() as connection:
        query = sa.select(items.c.key, items.c.description).where(items.c.key.in_(keys))
        return dict(connection.execute(query).all())


def count_characters(store: Store) -> int:
    """Of all descriptions."""
    with store.read() as connection:
        return connection.scalar(sa.select(sa.func.sum(sa.func.length(items.c.description)))) or 0


def changed_items(store: Store, since: int) -> CatalogueChanges:
    """Items written after a revision."""
    return _changes(fetch_each(store, _CHANGES, [since]))


def few_changed_items(store: Store, since: int) -> CatalogueChanges | None:
    """None if they are many, so that it never takes long."""
    rows = fetch_each(store, _FEW_CHANGES, [since])
    return _changes(rows) if len(rows) < _MANY_CHANGES else None


def _changes(rows: list[Any]) -> CatalogueChanges:
    """From rows of `_CHANGES`. Without any change, there is one row that has no item."""
    changed = sorted(_items(row[2:] for row in rows if row[2] is not None))
    return CatalogueChanges(changed, *rows[0][:2])


def all_items(connection: sa.Connection) -> Iterator[list[Item]]:
    """Every item in the order of their keys, a chunk at a time."""
    start = 0
    while True:
        query = _ITEMS.where(items.c.key.between(start, start + _CHUNK - 1)).order_by(items.c.key)
        chunk = list(_items(connection.execute(query)))
        if chunk:
            yield chunk
        if len(chunk) < _CHUNK:
            return
        start += _CHUNK


def export_items(store: Store) -> Iterator[list[Item]]:
    with store.consistent_read() as connection:
        yield from all_items(connection)


def read_totals(store: Store) -> Totals:
    with store.read() as connection:
        count = connection.execute(sa.select(state.c.item_count)).scalar_one()
        blocks = _read_blocks(connection, np.arange(count // _BLOCK + 1))
    return Totals(*blocks.reshape(-1, len(Totals._fields))[:count].T.copy())


def _new_item(counters: Counters, id: str, time: int) -> Item:
    if counters.item_count >= MAX_ITEMS:
        raise TooLarge(f"A catalogue holds at most {MAX_ITEMS:,} items.")
    counters.item_count += 1
    return Item(counters.item_count - 1, id, first_seen_at=time)


def _save(connection: sa.Connection, counters: Counters, changed: list[Item]) -> None:
    if not changed:
        return
    gain = sum(counters.revision - item.revision for item in changed)
    counters.catalogue_checksum = moved_checksum(counters.catalogue_checksum, gain)
    counters.catalogue_revision = counters.revision
    columns = dict(zip(Item._fields, zip(*changed, strict=True), strict=True))
    columns["tags"] = tuple(orjson.dumps(tags).decode() for tags in columns["tags"])
    columns["revision"] = (counters.revision,) * len(changed)
    upsert(connection, items, *(columns[column.name] for column in items.c))


def _items(rows: Iterable[Any]) -> Iterator[Item]:
    """From rows of `_ITEMS`."""
    parsed: dict[str, tuple[str, ...]] = {}  # items with equal tags share one tuple
    for key, id, title, tags, available, deleted, *others in rows:
        if tags not in parsed:
            parsed[tags] = tuple(orjson.loads(tags))
        yield Item(key, id, title, parsed[tags], bool(available), bool(deleted), *others)


def add_totals(connection: sa.Connection, keys: Longs, changes: Totals) -> None:
    """Keys may repeat."""
    blocks, places = np.unique(keys // _BLOCK, return_inverse=True)
    totals = _read_blocks(connection, blocks)
    for column, change in enumerate(changes):
        sums = np.bincount(places * _BLOCK + keys % _BLOCK, change, len(blocks) * _BLOCK)
        totals[:, :, column] += sums.reshape(-1, _BLOCK)
    upsert_blobs(connection, item_totals, blocks.tolist(), [block.tobytes() for block in totals])


def _read_blocks(connection: sa.Connection, blocks: Longs) -> Doubles:
    totals: Doubles = np.zeros((len(blocks), _BLOCK, len(Totals._fields)), "<f8")
    if rows := read_blobs(connection, item_totals, blocks.tolist()):
        found, data = zip(*rows, strict=True)
        stored = np.frombuffer(b"".join(data), "<f8").reshape(len(rows), _BLOCK, -1)
        totals[np.searchsorted(blocks, found)] = stored
    return totals
