"""Whole tables, a chunk at a time, from one consistent view."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.data.batch import Batch
from app.data.feedback import Kind
from app.data.items import Item
from app.store.bulk import each, pack
from app.store.database import Store
from app.store.items import all_items
from app.store.tables import feedback, items, user_ids

_ROWS_AT_ONCE = 100_000
_ROW = np.dtype([("user", "i8"), ("kind", "u1"), ("item", "i4"), ("value", "f8"), ("time", "i8")])
_USER_IDS = user_ids.select().where(user_ids.c.key.in_(sa.select(each(sa.Integer))))


def export_items(store: Store) -> Iterator[list[Item]]:
    with store.view() as connection:
        yield from all_items(connection)


def export_feedback(store: Store, *, events: bool) -> Iterator[Batch]:
    """Grouped by user. Every batch lists the whole catalogue's ids."""
    key = feedback.c.user_key, feedback.c.kind, feedback.c.item_key
    wanted = (feedback.c.kind != int(Kind.RATING)) == events
    query = feedback.select().where(wanted).order_by(*key).limit(_ROWS_AT_ONCE)
    last = (-1, 0, 0)
    with store.view() as connection:
        if store.file is None:  # or stale statistics make Postgres sort the table for every chunk
            connection.exec_driver_sql("SET LOCAL enable_sort = off")
        item_ids = connection.scalars(sa.select(items.c.id).order_by(items.c.key)).all()
        while True:
            with connection.execute(query.where(sa.tuple_(*key) > last)) as result:
                cursor: Any = result.cursor  # the driver's own rows come twice as fast
                rows = np.fromiter(
                    chain.from_iterable(iter(partial(cursor.fetchmany, 500), [])), _ROW
                )
            if not len(rows):
                return
            last = rows[-1].item()[:3]
            keys, users = np.unique(rows["user"], return_inverse=True)
            ids = [id for _, id in sorted(map(tuple, connection.execute(_USER_IDS, pack(keys))))]
            columns = (rows[name] for name in ("item", "kind", "value", "time"))
            yield Batch(ids, item_ids, users.astype(np.int32), *columns)
