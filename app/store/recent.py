"""The newest feedback by its own times, from which every process counts the same trend."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.data.aliases import Ints, Longs, Seconds
from app.data.batch import DAY_SECONDS
from app.lists.signals.trend import WINDOW
from app.store.bulk import Joined, each, upsert
from app.store.database import Store
from app.store.state import Counters
from app.store.tables import recent_feedback as recent
from app.store.tables import state
from app.store.users import fetch_each

_REVISION = sa.select(state.c.revision).scalar_subquery()
_ALL = sa.select(_REVISION, Joined(recent.c.second), Joined(recent.c.item_key)).select_from(recent)
_SINCE = _ALL.where(recent.c.revision > sa.select(each(sa.BigInteger)).scalar_subquery())


class RecentRows(NamedTuple):
    revision: int  # of the database, when they were read
    times: Seconds
    items: Ints


def read_recent(store: Store, since: int | None = None) -> RecentRows:
    """All rows, or those that were added after a revision."""
    if since is None:
        with store.read() as connection:
            revision, times, items = connection.execute(_ALL).one()
    else:
        [(revision, times, items)] = fetch_each(store, _SINCE, [since])
    return RecentRows(
        revision,
        np.fromstring(times or "", np.uint32, sep=","),
        np.fromstring(items or "", np.int32, sep=","),
    )


def add_recent(
    connection: sa.Connection, counters: Counters, users: Longs, items: Longs, seconds: Longs
) -> None:
    """A user counts once a day for an item. Rows too old to count are left out."""
    rows = np.flatnonzero(seconds > counters.trend_floor)
    columns = users[rows], items[rows], seconds[rows] // DAY_SECONDS, seconds[rows]
    revisions = [counters.revision] * len(rows)
    upsert(connection, recent, *(column.tolist() for column in columns), revisions, replace=False)
    counters.trend_added += len(rows)
    if counters.trend_added > WINDOW // 2:
        _trim(connection, counters)


def move_recent(connection: sa.Connection, from_user: int, to_user: int) -> None:
    """Leaves behind the rows that the other user has too. Those that move count as before."""
    other = recent.alias()
    is_repeat = sa.exists().where(
        other.c.user_key == to_user,
        other.c.item_key == recent.c.item_key,
        other.c.day == recent.c.day,
    )
    moving = recent.update().where(recent.c.user_key == from_user, ~is_repeat)
    connection.execute(moving.values(user_key=to_user))


def remove_recent(
    connection: sa.Connection, counters: Counters, which: sa.ColumnElement[bool]
) -> None:
    if connection.execute(recent.delete().where(which)).rowcount:
        counters.trend_removals += 1


def _trim(connection: sa.Connection, counters: Counters) -> None:
    counters.trend_added = 0
    newest_first = sa.select(recent.c.second).order_by(recent.c.second.desc())
    if floor := connection.scalar(newest_first.offset(WINDOW).limit(1)):
        counters.trend_floor = floor
        remove_recent(connection, counters, recent.c.second <= floor)
