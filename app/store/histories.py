"""Reading feedback back: as arrays for fold-in and training, and as pages for people."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.data.batch import FeedbackRow, to_seconds
from app.data.feedback import NO_HISTORY, History, Kind, TrainingData
from app.data.progress import Progress, quiet
from app.store.bulk import Joined, each
from app.store.database import Store
from app.store.items import all_items
from app.store.tables import feedback, items, users
from app.store.users import fetch_each, find_users

_ROWS_AT_ONCE = 100_000
_MILLION = 1_000_000

# A row for each user, of comma-separated integers: NumPy parses those several times faster than a
# driver builds tuples. So models see ratings to six decimals.
_COLUMNS = (
    feedback.c.item_key,
    feedback.c.kind,
    sa.cast(sa.func.round(feedback.c.value * sa.literal_column(str(_MILLION))), sa.BigInteger),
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


def read_histories(store: Store, row_counts: dict[int, int]) -> dict[int, History]:
    """Both are by user key. Users without rows are left out."""
    rows = (row for keys in _groups(row_counts) for row in fetch_each(store, _HISTORIES, keys))
    return {row[0]: _parse(row[2:]) for row in rows}


def read_training_data(store: Store, progress: Progress = quiet) -> TrainingData:
    """Everything written before the call. Each user is read whole, with no long transaction."""
    with store.read() as connection:
        query = sa.select(users.c.key, users.c.row_count).order_by(users.c.key)
        groups = _groups(dict(connection.execute(query).all()))

    def read(keys: list[int]) -> tuple[Sequence[int], History]:
        if not (rows := sorted(fetch_each(store, _HISTORIES, keys))):
            return (), NO_HISTORY
        _, sizes, *texts = zip(*rows, strict=True)
        return sizes, _parse([",".join(column) for column in texts])

    counts: list[int] = []
    parts = [NO_HISTORY]
    with ThreadPoolExecutor(2) as threads:  # one parses while the database works for the other
        for sizes, part in threads.map(read, groups):
            counts += sizes
            parts.append(part)
            progress("reading", (len(parts) - 1) / len(groups))
    with store.read() as connection:  # last, so that it has every item of the rows above
        item_tags = [item.tags for chunk in all_items(connection) for item in chunk]
    row_users = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return TrainingData.of(row_users, History.joined(parts), item_tags)


def list_feedback(
    store: Store, user_id: str, kinds: Collection[Kind], n: int, offset: int
) -> tuple[list[FeedbackRow], int]:
    """A page of one user's rows, newest first, and how many there are in all."""
    with store.view() as connection:
        user = find_users(connection, [user_id]).get(user_id)
        if user is None:
            return [], 0
        theirs = (feedback.c.user_key == user.key) & feedback.c.kind.in_(map(int, kinds))
        page = connection.execute(
            sa.select(items.c.id, feedback.c.kind, feedback.c.value, feedback.c.time)
            .where(theirs, items.c.key == feedback.c.item_key)
            .order_by(feedback.c.time.desc(), feedback.c.item_key, feedback.c.kind)
            .limit(n)
            .offset(offset)
        )
        rows = [FeedbackRow(user_id, id, Kind(kind), value, time) for id, kind, value, time in page]
        return rows, connection.execute(sa.select(sa.func.count()).where(theirs)).scalar_one()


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
