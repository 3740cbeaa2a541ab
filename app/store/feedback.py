"""Writing and deleting ratings and events."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.data.aliases import Doubles, Kinds, Longs, Mask
from app.data.batch import (
    KIND_SHIFT,
    ON_ARRIVAL,
    UNDATED,
    USER_SHIFT,
    Batch,
    days_of,
    slots,
    winners,
)
from app.data.errors import Unavailable
from app.data.feedback import KIND_RULES, Kind, is_rating, shows_interest
from app.data.fields import now_ms
from app.data.items import Totals
from app.store.bulk import append, constant, each, pack, run_on_driver, upsert
from app.store.database import Store
from app.store.items import add_totals, find_keys, item_keys
from app.store.recent import add_recent, remove_recent
from app.store.state import Counters, new_revision
from app.store.tables import feedback, items, recent_feedback, users
from app.store.users import digest, find_users, user_keys


class Deletion(NamedTuple):
    user_id: str
    item_id: str
    kinds: Collection[Kind]


def _parts_of(slot: sa.ColumnElement[int]) -> tuple[sa.ColumnElement[int], ...]:
    """The user, kind and item that `slots` packed."""
    per_user, per_kind = constant(2**USER_SHIFT), constant(2**KIND_SHIFT)
    return slot // per_user, slot % per_user // per_kind, slot % per_kind


_SLOT_COLUMNS = feedback.c.user_key, feedback.c.kind, feedback.c.item_key
_DELETED_ROW = np.dtype([("user", "i8"), ("kind", "u1"), ("item", "i8"), ("value", "f8")])
_SLOT = each(sa.BigInteger)
_STORED = sa.select(_SLOT, feedback.c.day, feedback.c.value, feedback.c.time).where(
    *(column == part for column, part in zip(_SLOT_COLUMNS, _parts_of(_SLOT), strict=True)),
    feedback.c.day >= sa.bindparam("first_day"),
)


def write_feedback(store: Store, batch: Batch, known_items: dict[str, int] | None = None) -> Mask:
    """Stores the batch whole or not at all. Marks the rows that won against any repeats.

    An item's key never changes, so a caller with many batches can keep them in `known_items`.
    """
    with new_revision(store) as (connection, counters):
        return add_rows(connection, counters, batch, {} if known_items is None else known_items)


def add_rows(
    connection: sa.Connection,
    counters: Counters,
    batch: Batch,
    known_items: dict[str, int],
    count_in_trend: bool = True,
) -> Mask:
    # Find or make the keys.
    first_new_user, now = counters.user_keys, now_ms()
    keys = user_keys(connection, counters, batch.user_ids)
    batch_items = _item_keys(connection, counters, batch, known_items, now)
    row_users, row_items = keys[batch.users], batch_items[batch.items]

    # Of the batch's rows for one slot and day, keep the winner.
    row_times = np.where(batch.times == ON_ARRIVAL, now, batch.times)
    row_slots = slots(row_users, batch.kinds, row_items)
    row_days = days_of(batch.kinds, row_times)
    rows = np.argsort(row_slots)
    if not np.diff(row_slots[rows]).all():  # repeats are rare, and settling them is slow
        rows = winners(row_slots, row_days, batch.times)

    # Write those that are new, or that win against the stored row.
    may_exist = row_users[rows] < first_new_user
    days, values, times = row_days[rows], batch.values[rows], row_times[rows]
    exists, old_values, old_times = _stored(connection, row_slots[rows], days, may_exist)
    wins = batch.times[rows] >= old_times
    replaces = exists & wins & ((values != old_values) | (times != old_times))
    columns = row_users[rows], batch.kinds[rows], row_items[rows], days, values, times
    append(connection, feedback, *(column[~exists].tolist() for column in columns))
    upsert(connection, feedback, *(column[replaces].tolist() for column in columns))

    # Keep the totals and the users' revisions true.
    changed = ~exists | replaces
    added, gain = ~exists[changed], (values - old_values)[changed]
    rows_changed = rows[changed]
    _update_totals(
        connection, counters, row_items[rows_changed], batch.kinds[rows_changed], added, gain
    )
    touched, places = np.unique(batch.users[rows_changed], return_inverse=True)
    ids = [batch.user_ids[user] for user in touched.tolist()]
    rows_added = np.bincount(places, added).astype(np.int64).tolist()
    stamp_users(connection, counters, keys[touched].tolist(), ids, rows_added)

    # A time in the future would stay the newest, and so trend until it has passed.
    counted = rows_changed[shows_interest(batch.kinds[rows_changed]) & count_in_trend]
    seconds = np.minimum(row_times[counted], now) // 1000
    add_recent(connection, counters, row_users[counted], row_items[counted], seconds)

    stored = np.zeros(len(batch), np.bool_)
    stored[rows[wins]] = True
    return stored


def delete_feedback(store: Store, deletions: Sequence[Deletion]) -> None:
    with new_revision(store) as (connection, counters):
        known_users = find_users(connection, [deletion.user_id for deletion in deletions])
        known_items = find_keys(connection, [deletion.item_id for deletion in deletions])
        wanted = [
            (known_users[user_id].key, kind, known_items[item_id])
            for user_id, item_id, kinds in deletions
            if user_id in known_users and item_id in known_items
            for kind in kinds
        ]
        if not wanted:
            return
        user, kind, item = _parts_of(each(sa.BigInteger, slots(*np.array(wanted).T)))
        is_wanted = sa.tuple_(*_SLOT_COLUMNS).in_(sa.select(user, kind, item))
        keys, counts = np.unique(delete_rows(connection, counters, is_wanted), return_counts=True)

        id_of = {found.key: id for id, found in known_users.items()}
        ids = [id_of[key] for key in keys.tolist()]
        stamp_users(connection, counters, keys.tolist(), ids, (-counts).tolist())
        pair = sa.tuple_(recent_feedback.c.user_key, recent_feedback.c.item_key)
        leave_trend(connection, counters, pair.in_(sa.select(user, item)))


def leave_trend(
    connection: sa.Connection, counters: Counters, which: sa.ColumnElement[bool]
) -> None:
    """Of these recent rows, a pair's stay for as long as any of its feedback shows interest."""
    still_interested = sa.exists().where(
        feedback.c.user_key == recent_feedback.c.user_key,
        feedback.c.kind.in_(int(kind) for kind in Kind if KIND_RULES[kind].shows_interest),
        feedback.c.item_key == recent_feedback.c.item_key,
    )
    remove_recent(connection, counters, which & ~still_interested)


def _item_keys(
    connection: sa.Connection, counters: Counters, batch: Batch, known: dict[str, int], now: int
) -> Longs:
    """The keys of the batch's items, which are added to those `known`."""
    keys = np.array([known.get(id, -1) for id in batch.item_ids], np.int64)
    if keys.max(initial=-1) >= 0:
        # A restored database may have lost the newest items, and given their keys to others.
        query = sa.select(items.c.id).where(items.c.key == int(keys.max()))
        if connection.scalar(query) != batch.item_ids[int(keys.argmax())]:
            raise Unavailable("The database was replaced during the import. Run the import again.")
    places = np.flatnonzero(keys < 0)
    ids = [batch.item_ids[place] for place in places.tolist()]
    times = np.minimum(batch.earliest_times()[places], now).tolist()
    keys[places] = item_keys(connection, counters, dict(zip(ids, times, strict=True)))
    known.update(zip(ids, keys[places].tolist(), strict=True))
    return keys


def _stored(
    connection: sa.Connection, sorted_slots: Longs, days: Longs, may_exist: Mask
) -> tuple[Mask, Doubles, Longs]:
    """Whether each slot holds a row for its day, and that row's value and time."""

    def slot_and_day(some_slots: Longs, their_days: Longs) -> Longs:
        """Both as one number that sorts as they do. Days need fewer than 20 bits."""
        return np.searchsorted(sorted_slots, some_slots) * 2**20 + their_days

    count = len(sorted_slots)
    exists, values, times = np.zeros(count, np.bool_), np.zeros(count), np.full(count, UNDATED)
    if not may_exist.any():
        return exists, values, times
    wanted = pack(np.unique(sorted_slots[may_exist])) | {"first_day": int(days.min())}
    if found := run_on_driver(connection, _STORED, wanted).fetchall():
        found_slots, found_days, found_values, found_times = map(np.array, zip(*found, strict=True))
        ours, theirs = slot_and_day(sorted_slots, days), slot_and_day(found_slots, found_days)
        _, places, matches = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        exists[places] = True
        values[places], times[places] = found_values[matches], found_times[matches]
    return exists, values, times


def delete_rows(
    connection: sa.Connection, counters: Counters, which: sa.ColumnElement[bool]
) -> Longs:
    """Gives the user key of each deleted row. The caller stamps or removes those users."""
    lost = *_SLOT_COLUMNS, feedback.c.value
    # SQLite 3.34 has no RETURNING.
    with connection.execute(sa.select(*lost).where(which)) as result:
        cursor: Any = result.cursor  # the driver's own rows come twice as fast
        rows = np.array(cursor.fetchall(), _DELETED_ROW)
    if len(rows):
        connection.execute(feedback.delete().where(which))
        added = np.full(len(rows), -1)
        _update_totals(connection, counters, rows["item"], rows["kind"], added, -rows["value"])
    return rows["user"]


def _update_totals(
    connection: sa.Connection,
    counters: Counters,
    keys: Longs,
    kinds: Kinds,
    added: Mask | Longs,
    gain: Doubles,
) -> None:
    """Updates the totals for changed rows, given as each one's item key and kind.

    `added` is 1 for a new row, 0 for a replaced one and -1 for a deleted one. `gain` is what it
    adds to its item's sum of ratings.
    """
    ratings = np.where(is_rating(kinds), added, 0.0)
    events = np.where(is_rating(kinds), 0.0, added)
    add_totals(connection, keys, Totals(ratings, events * shows_interest(kinds), gain))
    counters.rating_count += int(ratings.sum())
    counters.event_count += int(events.sum())
    counters.changes += len(keys)


def stamp_users(
    connection: sa.Connection, counters: Counters, keys: list[int], ids: list[str], added: list[int]
) -> None:
    """Gives the users the new revision, which outdates their cached profiles everywhere."""
    digests, revisions = [digest(id) for id in ids], [counters.revision] * len(keys)
    upsert(connection, users, keys, digests, revisions, added, adding=("row_count",))
