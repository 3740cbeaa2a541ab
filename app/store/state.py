"""The `state` row: the revision and the counts that each write moves, and the rating scale."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

import sqlalchemy as sa

from app.data.errors import InvalidInput
from app.data.feedback import DEFAULT_SCALE, Kind, RatingRange
from app.store.bulk import run_on_driver
from app.store.database import Store
from app.store.tables import feedback, state


@dataclass
class Counters:
    """The numbers in the `state` row. `changes` counts what a retraining should take in."""

    revision: int
    catalogue_revision: int
    catalogue_checksum: int
    changes: int
    erasures: int
    user_keys: int  # the next unused key, which never falls as `user_count` does
    user_count: int
    item_count: int
    rating_count: int
    event_count: int
    trend_floor: int  # feedback of this second or earlier is too old for the trend
    trend_added: int  # rows of recent feedback since it was last trimmed
    trend_removals: int
    user_removals: int  # by erasing, merging or expiry


# Revisions rise by random steps, so a database that has lost its latest writes does not give
# their numbers to other writes. At this size, 64 bits last for 10^13 writes.
_MAX_REVISION_STEP = 2**20
_READ = sa.select(*(state.c[field.name] for field in fields(Counters)))
_SAVE = state.update().values({field.name: sa.bindparam(field.name) for field in fields(Counters)})


@contextmanager
def new_revision(store: Store) -> Iterator[tuple[sa.Connection, Counters]]:
    """A write to feedback or items. The caller updates the counters, which are saved with it."""
    with store.write() as connection:
        counters = Counters(*run_on_driver(connection, _READ, {}).fetchone())
        counters.revision += 1 + secrets.randbelow(_MAX_REVISION_STEP)
        yield connection, counters
        run_on_driver(connection, _SAVE, vars(counters))


def read_scale(store: Store) -> RatingRange | None:
    """None in a database that has not been through `settle_scale`."""
    with store.read() as connection:
        query = sa.select(state.c.lowest_rating, state.c.highest_rating)
        lowest, highest = connection.execute(query).one()
    return None if lowest is None else RatingRange(lowest, highest)


def settle_scale(store: Store, declared: RatingRange | None) -> RatingRange:
    """Stores the declared scale, unless it leaves out stored ratings. Gives the one in force.

    With none declared or stored, it is the default, widened to hold the ratings that there are.
    """
    stored = read_scale(store)
    if stored and declared in (None, stored):
        return stored
    scale = declared or DEFAULT_SCALE
    only_widens = stored is not None and scale.joined(stored) == scale
    if not only_widens and (used := _range_in_use(store)):
        if declared and declared.joined(used) != declared:
            raise InvalidInput(
                f"PREDILECT_RATING_SCALE is {declared}, but the stored ratings run from {used}. "
                "Unset it, or give a scale that holds them."
            )
        scale = scale.joined(used)
    with store.write() as connection:
        ends = {"lowest_rating": scale.lowest, "highest_rating": scale.highest}
        connection.execute(state.update().values(ends))
    return scale


def _range_in_use(store: Store) -> RatingRange | None:
    """This reads every rating, so it runs outside the writers' lock."""
    query = sa.select(sa.func.min(feedback.c.value), sa.func.max(feedback.c.value))
    with store.read() as connection:
        lowest, highest = connection.execute(query.where(feedback.c.kind == int(Kind.RATING))).one()
    return None if lowest is None else RatingRange(lowest, highest)
