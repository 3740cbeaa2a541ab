"""Finding users, and the one lookup that tells a reader whether its caches are fresh."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2s
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.data.aliases import Longs
from app.store.bulk import append, each, pack, run_on_driver, sql_of
from app.store.database import Store
from app.store.state import Counters
from app.store.tables import state, user_ids, users


class User(NamedTuple):
    """No revision is used twice, even by a user who is erased and comes back."""

    key: int
    revision: int
    row_count: int


class Revisions(NamedTuple):
    """What tells a reader whether its copies are current. Columns of the `state` row."""

    revision: int
    catalogue_revision: int
    user_removals: int
    rating_count: int
    trend_removals: int
    changes: int


_FIND = (
    sa.select(user_ids.c.id, *(users.c[name] for name in User._fields))
    .join_from(users, user_ids, user_ids.c.key == users.c.key)
    .where(users.c.digest == each(sa.Integer))
)
_LOOK_UP = sa.union_all(
    sa.select(sa.null(), *(state.c[name] for name in Revisions._fields)),
    _FIND.add_columns(sa.null(), sa.null(), sa.null()),
)


@lru_cache(2**15)
def digest(user_id: str) -> int:
    """A hash by which to index a user. It is short, so it identifies nobody.

    Ids that share one are told apart by `user_ids`.
    """
    return int.from_bytes(blake2s(user_id.encode(), digest_size=4).digest(), signed=True)


def look_up(store: Store, ids: Sequence[str]) -> tuple[Revisions, dict[str, User]]:
    """The state of the database and of those of the users that exist, at one moment."""
    found = {}
    for row in fetch_each(store, _LOOK_UP, [digest(id) for id in ids]):
        if row[0] is None:
            revisions = Revisions(*row[1:])
        else:
            found[row[0]] = User(row[1], row[2], row[3])
    return revisions, found


def fetch_each(
    store: Store, query: sa.ClauseElement, values: Sequence[int] | Sequence[str]
) -> list[tuple[Any, ...]]:
    """Runs a query whose only parameter is `each`, bypassing SQLAlchemy's work for each call."""
    return store.fetch(sql_of(query, store.dialect), pack(values))


def find_users(connection: sa.Connection, ids: Sequence[str]) -> dict[str, User]:
    rows = run_on_driver(connection, _FIND, pack([digest(id) for id in ids]))
    return {id: User(key, revision, row_count) for id, key, revision, row_count in rows}


def user_keys(connection: sa.Connection, counters: Counters, ids: Sequence[str]) -> Longs:
    """The keys of distinct ids. A new user gets one, and must get a row in `users` as well."""
    keys = {id: user.key for id, user in find_users(connection, ids).items()}
    new_ids = [id for id in ids if id not in keys]
    new_keys = list(range(counters.user_keys, counters.user_keys + len(new_ids)))
    append(connection, user_ids, new_keys, new_ids)
    counters.user_keys += len(new_ids)
    counters.user_count += len(new_ids)
    keys.update(zip(new_ids, new_keys, strict=True))
    return np.array([keys[id] for id in ids], np.int64)
