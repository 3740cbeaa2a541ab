"""How many items have each property, which keeps the number of names within its limit."""

from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from app.data.errors import InvalidInput
from app.data.properties import MAX_PROPERTY_NAMES, from_json
from app.store.bulk import upsert
from app.store.tables import property_names


def count_names(
    connection: sa.Connection, changes: Iterable[tuple[str | None, str | None]]
) -> None:
    """Takes items' properties as JSON, before and after a write. Refuses a write past the limit."""
    gains: Counter[str] = Counter()
    for before, after in changes:
        if before != after:
            gains.subtract(from_json(before).keys())
            gains.update(from_json(after).keys())
    if not (moved := {name: gain for name, gain in gains.items() if gain}):
        return
    known = set(connection.scalars(sa.select(property_names.c.name)))
    upsert(connection, property_names, [*moved], [*moved.values()], adding=("item_count",))
    freed = connection.execute(property_names.delete().where(property_names.c.item_count == 0))
    new = [name for name in moved if name not in known]
    if len(known) + len(new) - freed.rowcount > MAX_PROPERTY_NAMES:
        raise InvalidInput(
            f"A catalogue holds at most {MAX_PROPERTY_NAMES} names of properties, so {new[-1]!r} "
            "is one too many. Put what varies in the value, or remove a name from all its items."
        )
