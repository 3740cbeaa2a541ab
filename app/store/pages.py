"""A user's feedback as people read it: a page at a time, newest first."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from app.data.feedback import Kind
from app.store.bulk import sql_of
from app.store.database import Store
from app.store.tables import feedback, items

_THEIRS = (feedback.c.user_key == sa.bindparam("user_key")) & feedback.c.kind.between(
    sa.bindparam("first_kind"), sa.bindparam("last_kind")
)
_COUNT = sa.select(sa.func.count()).where(_THEIRS)
_ROWS = (
    sa.select(items.c.id, feedback.c.kind, feedback.c.value, feedback.c.time)
    .where(_THEIRS, items.c.key == feedback.c.item_key)
    .order_by(feedback.c.time.desc(), feedback.c.item_key, feedback.c.kind)
    .limit(sa.bindparam("n"))
    .offset(sa.bindparam("skipped"))
)


class Page(NamedTuple):
    """A row is an item's id, a kind, a value and a time. `total` counts the rows of all pages."""

    rows: list[tuple[str, int, float, int]]
    total: int


def read_page(store: Store, user_key: int, kinds: Collection[Kind], n: int, offset: int) -> Page:
    """The kinds' numbers must have no gaps."""
    theirs = {"user_key": user_key, "first_kind": min(kinds).value, "last_kind": max(kinds).value}
    rows = store.fetch(sql_of(_ROWS, store.dialect), theirs | {"n": n, "skipped": offset})
    if 0 < len(rows) < n:
        return Page(rows, offset + len(rows))
    [(total,)] = store.fetch(sql_of(_COUNT, store.dialect), theirs)
    return Page(rows, total)
