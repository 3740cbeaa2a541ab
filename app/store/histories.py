"""Reading feedback back: as arrays for models, and for export."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.data.aliases import Ints, Longs, Progress, quiet
from app.data.batch import Batch, to_seconds
from app.data.feedback import NO_HISTORY, History, Kind, TrainingData
from app.store.bulk import Joined, constant, each, pack
from app.store.database import Store
from app.store.items import all_items
from app.store.tables import feedback, items, user_ids, users
from app.store.users import fetch_each

_ROWS_AT_ONCE = 100_000
_MILLION = 1_000_000

# A row for each user, of comma-separated integers: NumPy parses those several times faster than a
# driver builds tuples. So models see ratings to six decimals.
_COLUMNS = (
    feedback.c.item_key,
    feedback.c.kind,
    sa.cast(sa.func.round(feedback.c.value * constant(_MILLION)), sa.BigInteger),
    feedback.c.time,
)
_HISTORIES = (
    sa.select(
        feedback.c.user_key,
        sa.func.count(),
        *(Joined(column) for column in _COLUMNS),
    )
    .where(feedback.c.user_key.in_(sa.select(each(sa.Integer))))
    .group_by(feedback.c.user_key)
)


_EXPORT_ROW = np.dtype(
    [("user", "i8"), ("kind", "u1"), ("item", "i4"), ("day", "i4"), ("value", "f8"), ("time", "i8")]
)
_USER_IDS = user_ids.select().where(user_ids.c.key.in_(sa.select(each(sa.Integer))))


class _Rows(NamedTuple):
    """Rows of several users, sorted by user."""

    user_keys: Ints
    history: History


class UserRows(NamedTuple):
    """The user `ids[u]` has the rows from `starts[u]` up to `starts[u + 1]`."""

    ids: list[str]
    starts: Longs
    rows: History


_NO_ROWS = _Rows(np.zeros(0, np.int32), NO_HISTORY)


def read_histories(store: Store, row_counts: dict[int, int]) -> dict[int, History]:
    """Both are by user key. Users without rows are left out."""
    rows = (row for keys in _groups(row_counts) for row in fetch_each(store, _HISTORIES, keys))
    return {row[0]: _parse(row[2:]) for row in rows}


def read_training_data(
    store: Store, progress: Progress = quiet, max_rows: int = sys.maxsize
) -> TrainingData:
    """The newest `max_rows` written before the call, read with no long transaction."""
    with store.read() as connection:
        query = sa.select(users.c.key, users.c.row_count).order_by(users.c.key)
        groups = _groups(dict(connection.execute(query).all()))

    parts, row_count = [_NO_ROWS], 0
    with ThreadPoolExecutor(2) as threads:  # one parses while the database works for the other
        for done, part in enumerate(threads.map(partial(_read_rows, store), groups), 1):
            parts.append(part)
            row_count += len(part.user_keys)
            if row_count > 2 * max_rows:
                parts, row_count = [_newest(parts, max_rows)], max_rows
            progress("reading", done / len(groups))
    with store.read() as connection:  # last, so that it has every item of the rows above
        catalogue = [item.as_learned for chunk in all_items(connection) for item in chunk]
    user_keys, rows = _newest(parts, max_rows)
    starts_a_user = np.diff(user_keys, prepend=user_keys[:1]) != 0
    user_numbers = np.cumsum(starts_a_user, dtype=np.int32)
    data = TrainingData.of(user_numbers, rows, [item.tags for item in catalogue])
    return replace(data, catalogue=catalogue)


def read_all_users(store: Store, max_users: int) -> Iterator[UserRows]:
    """In groups of a bounded size, and with no long transaction."""
    query = (
        sa.select(users.c.key, users.c.row_count, user_ids.c.id)
        .where(user_ids.c.key == users.c.key)
        .order_by(users.c.key)
        .limit(max_users)
    )
    last_key = -1
    while True:
        with store.consistent_read() as connection:
            page = connection.execute(query.where(users.c.key > last_key)).all()
        if not page:
            return
        keys = _groups({key: row_count for key, row_count, _ in page})[0]
        user_keys, rows = _read_rows(store, keys)
        last_key = keys[-1]
        starts = np.searchsorted(user_keys, [*keys, last_key + 1])
        yield UserRows([id for _, _, id in page[: len(keys)]], starts, rows)


def _read_rows(store: Store, keys: list[int]) -> _Rows:
    if not (rows := sorted(fetch_each(store, _HISTORIES, keys))):
        return _NO_ROWS
    user_keys, sizes, *texts = zip(*rows, strict=True)
    history = _parse([",".join(column) for column in texts])
    return _Rows(np.repeat(np.array(user_keys, np.int32), sizes), history)


def _newest(parts: list[_Rows], count: int) -> _Rows:
    """Joins the parts, keeping their order. At equal times, the rows of newer users stay."""
    user_keys = np.concatenate([part.user_keys for part in parts])
    history = History.joined([part.history for part in parts])
    if len(user_keys) <= count:
        return _Rows(user_keys, history)
    kept = np.sort(np.argsort(history.times, kind="stable")[-count:])
    return _Rows(user_keys[kept], history.select(kept))


def _groups(row_counts: dict[int, int]) -> list[list[int]]:
    """The keys, in groups whose rows are few enough to hold as text."""
    groups: list[list[int]] = []
    room = 0
    for key, count in row_counts.items():
        if room <= 0:
            groups.append([])
            room = _ROWS_AT_ONCE
        groups[-1].append(key)
        room -= count
    return groups


def _parse(texts: Sequence[Any]) -> History:
    keys, kinds, values, times = np.fromstring(",".join(texts), np.int64, sep=",").reshape(4, -1)
    return History.of(keys, kinds, values / _MILLION, to_seconds(times))


def export_feedback(store: Store, *, events: bool) -> Iterator[Batch]:
    """Grouped by user. Every batch lists the whole catalogue's ids."""
    key = tuple(feedback.primary_key)
    wanted = (feedback.c.kind != int(Kind.RATING)) == events
    query = feedback.select().where(wanted).order_by(*key).limit(_ROWS_AT_ONCE)
    last = (-1, 0, 0, 0)
    with store.consistent_read() as connection:
        if store.file is None:  # or stale statistics make Postgres sort the table for every chunk
            connection.exec_driver_sql("SET LOCAL enable_sort = off")
        item_ids = connection.scalars(sa.select(items.c.id).order_by(items.c.key)).all()
        while True:
            with connection.execute(query.where(sa.tuple_(*key) > last)) as result:
                cursor: Any = result.cursor  # the driver's own rows come twice as fast
                rows = np.fromiter(
                    chain.from_iterable(iter(partial(cursor.fetchmany, 500), [])), _EXPORT_ROW
                )
            if not len(rows):
                return
            last = rows[-1].item()[: len(key)]
            keys, users = np.unique(rows["user"], return_inverse=True)
            ids = [id for _, id in sorted(map(tuple, connection.execute(_USER_IDS, pack(keys))))]
            columns = rows["item"], rows["kind"], rows["value"], rows["time"]
            yield Batch(ids, item_ids, users.astype(np.int32), *columns)
