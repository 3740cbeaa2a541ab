"""Whole tables, a chunk at a time, from one consistent view."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from app.data.feedback import Kind
from app.data.items import Item
from app.store.database import Store
from app.store.items import all_items
from app.store.tables import feedback, items, user_ids

_ROWS_AT_ONCE = 20_000


def export_items(store: Store) -> Iterator[list[Item]]:
    with store.view() as connection:
        yield from all_items(connection)


def export_feedback(store: Store, *, events: bool) -> Iterator[list[tuple[Any, ...]]]:
    """Rows with the fields of `FeedbackRow`, grouped by user."""
    key = feedback.c.user_key, feedback.c.kind, feedback.c.item_key
    query = (
        sa.select(
            user_ids.c.id, items.c.id, feedback.c.kind, feedback.c.value, feedback.c.time, *key
        )
        .where(user_ids.c.key == feedback.c.user_key, items.c.key == feedback.c.item_key)
        .where((feedback.c.kind != int(Kind.RATING)) == events)
        .order_by(*key)
        .limit(_ROWS_AT_ONCE)
    )
    last: tuple[Any, ...] = (-1, 0, 0)
    with store.view() as connection:
        while rows := connection.execute(query.where(sa.tuple_(*key) > last)).all():
            last = rows[-1][5:]
            yield [row[:5] for row in rows]
