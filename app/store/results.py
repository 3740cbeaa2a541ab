"""The current comparison, the counts of lists and clicks, and each group's purchases."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from secrets import randbits
from typing import Any

import sqlalchemy as sa

from app.data.batch import DAY_SECONDS
from app.data.feedback import Kind
from app.data.fields import now_ms
from app.results.groups import BUCKETS, CONTROL, KEPT_DAYS, TREATMENT, VISITORS, Cell, Comparison
from app.results.report import BucketRow, Counts, DayRow
from app.store.bulk import append, each, pack, upsert
from app.store.database import Store
from app.store.tables import comparison, feedback, list_counts, receipts, state, users

_RECEIVED = sa.select(receipts.c.digest).where(receipts.c.digest == each(sa.BigInteger))


@dataclass
class Tally:
    """Counts on their way to the database. Adding the same tally twice adds nothing more.

    `clicks` has each click's cell under a hash that a retry of the click shares.
    """

    lists: Counter[Cell] = field(default_factory=Counter)
    clicks: dict[int, Cell] = field(default_factory=dict)
    digest: int = field(default_factory=lambda: randbits(63))

    def __bool__(self) -> bool:
        return bool(self.lists or self.clicks)


def read_comparison(store: Store) -> Comparison:
    with store.read() as connection:
        return _comparison(connection)


def set_control_share(store: Store, share: float) -> float:
    """Starts a new comparison, unless the current one has this share. Gives the earlier share."""
    if (earlier := read_comparison(store).control_share) == share:
        return earlier
    start = comparison.update().values(
        number=comparison.c.number + 1,
        control_share=share,
        started_at=now_ms(),
        revision=sa.select(state.c.revision).scalar_subquery(),
    )
    with store.write() as connection:
        connection.execute(start.where(comparison.c.control_share != share))
    return earlier


def add_tally(store: Store, tally: Tally, today: int) -> Counter[Cell]:
    """Gives the clicks that no process had counted before."""
    digests = [tally.digest, *tally.clicks]
    with store.write() as connection:
        received = set(connection.scalars(_RECEIVED, pack(digests)))
        if tally.digest in received:
            return Counter()
        new = [digest for digest in digests if digest not in received]
        append(connection, receipts, new, [today] * len(new))
        clicks = Counter(cell for digest, cell in tally.clicks.items() if digest not in received)
        cells = {*tally.lists, *tally.clicks.values()}
        rows = [(*cell, tally.lists[cell], clicks[cell]) for cell in cells]
        upsert(connection, list_counts, *zip(*rows, strict=True), adding=("lists", "clicks"))
    return clicks


def expire_counts(store: Store, today: int, receipt_days: int) -> bool:
    """Deletes a few old rows, so that other writers wait little. False once there are none."""
    old_receipts = sa.select(receipts.c.digest).where(receipts.c.day < today - receipt_days)
    with store.read() as connection:
        digests = connection.scalars(old_receipts.limit(2000)).all()
        oldest_day = connection.scalar(sa.select(sa.func.min(list_counts.c.day)))
    has_old_day = oldest_day is not None and oldest_day <= today - KEPT_DAYS
    if not (digests or has_old_day):
        return False
    with store.write() as connection:
        connection.execute(receipts.delete().where(receipts.c.digest.in_(digests)))
        if has_old_day:
            connection.execute(list_counts.delete().where(list_counts.c.day == oldest_day))
    return True


def read_placements(store: Store, first_day: int) -> set[str]:
    query = sa.select(list_counts.c.placement).where(list_counts.c.day >= first_day).distinct()
    with store.read() as connection:
        return set(connection.scalars(query))


def read_counts(store: Store, first_day: int) -> Counts:
    cell = list_counts.c
    sums = [sa.cast(sa.func.sum(column), sa.BigInteger) for column in (cell.lists, cell.clicks)]

    def summed_by(*columns: sa.ColumnElement[int]) -> sa.Select[*tuple[Any, ...]]:
        keys = cell.placement, *columns
        return sa.select(*keys, *sums).where(cell.day >= first_day).group_by(*keys)

    with store.consistent_read() as connection:
        current = _comparison(connection)
        days = [DayRow(*row) for row in connection.execute(summed_by(cell.day, cell.user_group))]
        is_compared = (cell.comparison == current.number) & (cell.user_group != VISITORS)
        clicks = defaultdict(list)
        buckets = summed_by(cell.user_group, cell.bucket).where(is_compared)
        for placement, *row in connection.execute(buckets):
            clicks[placement].append(BucketRow(*row))
    purchases = _read_purchases(store, current, first_day) if current.control_share else []
    return Counts(current, days, clicks, purchases)


def _read_purchases(store: Store, current: Comparison, first_day: int) -> list[BucketRow]:
    """Users who have feedback within both the days and the comparison, and their purchases."""
    since_ms = max(current.started_at, 1000 * DAY_SECONDS * first_day)
    is_control = users.c.digest < sa.literal(current.first_treated_digest, sa.BigInteger)
    bucket = (users.c.digest % BUCKETS + BUCKETS) % BUCKETS  # SQL's remainder may be negative
    is_purchase = feedback.c.kind == int(Kind.PURCHASE)
    active = (
        sa.select(
            sa.case((is_control, CONTROL), else_=TREATMENT).label("user_group"),
            bucket.label("bucket"),
            sa.func.sum(sa.cast(is_purchase, sa.Integer)).label("purchases"),
        )
        .join_from(users, feedback, feedback.c.user_key == users.c.key)
        # Feedback has no index by time, so the revision spares reading idle users' rows.
        .where(users.c.revision > current.revision, feedback.c.time >= since_ms)
        .group_by(users.c.key)
        .subquery()
    )
    keys = active.c.user_group, active.c.bucket
    query = sa.select(*keys, sa.func.count(), sa.func.sum(active.c.purchases)).group_by(*keys)
    with store.read() as connection:
        return [BucketRow(*map(int, row)) for row in connection.execute(query)]


def _comparison(connection: sa.Connection) -> Comparison:
    query = sa.select(*(comparison.c[name] for name in Comparison._fields))
    return Comparison(*connection.execute(query).one())
