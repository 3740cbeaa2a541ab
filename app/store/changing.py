"""A write to users' data: one transaction, one new revision, and the counts kept true."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

import sqlalchemy as sa

from app.store.database import Store
from app.store.tables import state


@dataclass
class Counters:
    """The numbers in the `state` row. `changes` counts what a retraining should take in."""

    revision: int
    catalogue_revision: int
    changes: int
    erasures: int
    user_keys: int
    user_count: int
    item_count: int
    rating_count: int
    event_count: int


_READ = sa.select(*(state.c[field.name] for field in fields(Counters)))
_SAVE = state.update()


@contextmanager
def changing(store: Store) -> Iterator[tuple[sa.Connection, Counters]]:
    with store.write() as connection:
        counters = Counters(*connection.execute(_READ).one())
        counters.revision += 1
        yield connection, counters
        connection.execute(_SAVE, vars(counters))
