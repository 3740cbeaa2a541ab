"""A write to users' data: one transaction, one new revision, and the counts kept true."""

import secrets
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
    catalogue_checksum: int
    changes: int
    erasures: int
    user_keys: int
    user_count: int
    item_count: int
    rating_count: int
    event_count: int


# Revisions rise by random steps, so a database that has lost its latest writes does not give
# their numbers to other writes. At this size, 64 bits last for 10^13 writes.
_MAX_REVISION_STEP = 2**20
_READ = sa.select(*(state.c[field.name] for field in fields(Counters)))
_SAVE = state.update()


@contextmanager
def changing(store: Store) -> Iterator[tuple[sa.Connection, Counters]]:
    with store.write() as connection:
        counters = Counters(*connection.execute(_READ).one())
        counters.revision += 1 + secrets.randbelow(_MAX_REVISION_STEP)
        yield connection, counters
        connection.execute(_SAVE, vars(counters))
