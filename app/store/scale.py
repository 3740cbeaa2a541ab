"""The rating scale, which is stored so that every process and every later start agrees on it."""

import sqlalchemy as sa

from app.data.errors import InvalidInput
from app.data.feedback import DEFAULT_SCALE, Kind, RatingRange
from app.store.database import Store
from app.store.tables import feedback, state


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
