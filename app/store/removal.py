"""Removing users: erasing one, merging one into another, and expiring old views."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from app.data.batch import DAY_SECONDS, UNDATED, Batch, FeedbackRow
from app.data.feedback import Kind
from app.store.bulk import append
from app.store.database import Store
from app.store.feedback import add_rows, delete_rows, leave_trend, stamp_users
from app.store.recent import move_recent, remove_recent
from app.store.sqlite_file import BUSY_MS
from app.store.state import Counters, new_revision
from app.store.tables import (
    feedback,
    items,
    recent_feedback,
    removed_users,
    state,
    user_ids,
    users,
)
from app.store.users import find_users

_SCRUB_WAIT_MS = 25  # how long emptying the log waits for readers, while writers wait for it
_KEPT_REMOVALS = 10_000  # a server that has missed more forgets all its users
_MERGES_PER_COMMIT = 8  # each takes milliseconds, while other writers wait
# One step of expiry searches this many users, and deletes this many rows, in tens of milliseconds.
_USERS_PER_STEP, _ROWS_PER_STEP = 2000, 1000


def erase_users(store: Store, ids: Sequence[str]) -> None:
    with new_revision(store) as (connection, counters):
        found = find_users(connection, ids)
        keys = [found[id].key for id in found.keys() & ids]
        _remove_users(connection, counters, keys)
        counters.erasures += len(keys)
    if keys:
        scrub(store)


def merge_users(store: Store, pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Gives each user the rows of a visitor, who is removed. Gives how many rows each had.

    No feedback is lost, so this does not count among the `erasures` that models must follow.
    """
    counts = []
    for start in range(0, len(pairs), _MERGES_PER_COMMIT):
        with new_revision(store) as (connection, counters):
            some = pairs[start : start + _MERGES_PER_COMMIT]
            counts += [_merge(connection, counters, *pair) for pair in some]
    if any(counts):
        scrub(store, wait_ms=0)  # logins are too many to hold writers up
    return counts


def _merge(connection: sa.Connection, counters: Counters, user_id: str, visitor_id: str) -> int:
    visitor = find_users(connection, [visitor_id]).get(visitor_id)
    if visitor is None or visitor_id == user_id:
        return 0
    found = connection.execute(
        sa.select(items.c.id, feedback.c.kind, feedback.c.value, feedback.c.time).where(
            feedback.c.user_key == visitor.key, items.c.key == feedback.c.item_key
        )
    )
    rows = [FeedbackRow(user_id, id, Kind(kind), value, time) for id, kind, value, time in found]
    if rows:
        add_rows(connection, counters, Batch.of(rows), {}, count_in_trend=False)
        move_recent(connection, visitor.key, find_users(connection, [user_id])[user_id].key)
    _remove_users(connection, counters, [visitor.key])
    return len(rows)


def expire_views(store: Store, before_ms: int, first_user: int) -> int | None:
    """Deletes a few older views and clicks, and the users who had nothing else.

    It begins at the user key `first_user`, and gives the one to go on with, or None at the end.
    """
    key, end_user = tuple(feedback.primary_key), first_user + _USERS_PER_STEP
    is_old = (
        feedback.c.kind.in_([int(Kind.VIEW), int(Kind.CLICK)])
        & (feedback.c.time < before_ms)
        & (feedback.c.time != UNDATED)
    )
    with store.consistent_read() as connection:
        in_step = feedback.c.user_key.between(first_user, end_user - 1)
        query = sa.select(*key).where(in_step, is_old).order_by(*key).limit(_ROWS_PER_STEP)
        found = connection.execute(query).all()
        if not found:
            later_users = sa.select(sa.func.min(users.c.key)).where(users.c.key >= end_user)
            next_user: int | None = connection.scalar(later_users)
            return next_user
    last_user: int = found[-1].user_key
    theirs = feedback.c.user_key.in_({row.user_key for row in found})
    up_to_last = sa.tuple_(*key) <= tuple(found[-1])
    with new_revision(store) as (connection, counters):
        owners = delete_rows(connection, counters, theirs & up_to_last & is_old)
        keys, counts = np.unique(owners, return_counts=True)
        ids = [id for _, id in _ids_of(connection, keys.tolist())]
        stamp_users(connection, counters, keys.tolist(), ids, (-counts).tolist())
        recent = recent_feedback.c
        is_counted = recent.user_key.in_(keys.tolist()) & (recent.day <= _day_of(before_ms))
        leave_trend(connection, counters, is_counted)
        emptied = sa.select(users.c.key).where(
            users.c.key.in_(keys.tolist()), users.c.row_count == 0
        )
        _remove_users(connection, counters, connection.scalars(emptied).all())
    return last_user


def read_removed(store: Store, since: int) -> tuple[int, set[int] | None]:
    """The count of removals, and the users' keys of those after `since`, if they are all known."""
    with store.consistent_read() as connection:
        count = connection.execute(sa.select(state.c.user_removals)).scalar_one()
        query = sa.select(removed_users.c.user_key).where(removed_users.c.number > since)
        keys = set(connection.scalars(query))
    return count, keys if len(keys) == count - since else None


def scrub(store: Store, wait_ms: int = _SCRUB_WAIT_MS) -> bool:
    """Empties SQLite's log, which holds old pages. False while an export still reads from it."""
    if store.file is None:
        return True
    with store.read() as connection, store.file.write_lock:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {wait_ms}")
        was_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {BUSY_MS}")
    return not was_blocked


def _remove_users(connection: sa.Connection, counters: Counters, keys: Sequence[int]) -> None:
    if not keys:
        return
    delete_rows(connection, counters, feedback.c.user_key.in_(keys))
    remove_recent(connection, counters, recent_feedback.c.user_key.in_(keys))
    connection.execute(users.delete().where(users.c.key.in_(keys)))
    counters.user_count -= len(keys)

    # A blank is no valid id, and has the id's length, so that it is written in the same place.
    blanks = [{"of": key, "id": "\x01" * len(id.encode())} for key, id in _ids_of(connection, keys)]
    connection.execute(user_ids.update().where(user_ids.c.key == sa.bindparam("of")), blanks)

    first_number = counters.user_removals + 1
    counters.user_removals += len(keys)
    append(connection, removed_users, range(first_number, counters.user_removals + 1), keys)
    is_old = removed_users.c.number <= counters.user_removals - _KEPT_REMOVALS
    connection.execute(removed_users.delete().where(is_old))


def _ids_of(connection: sa.Connection, keys: Sequence[int]) -> Sequence[tuple[int, str]]:
    query = user_ids.select().where(user_ids.c.key.in_(keys)).order_by(user_ids.c.key)
    return [(key, id) for key, id in connection.execute(query)]


def _day_of(milliseconds: int) -> int:
    return milliseconds // (1000 * DAY_SECONDS)
