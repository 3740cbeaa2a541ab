"""Ratings and events: from an open file to checked batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.data.aliases import Ints
from app.data.batch import ON_ARRIVAL, UNDATED, Batch, days_of, slots, to_seconds
from app.data.errors import InvalidInput
from app.data.feedback import History, Kind, RatingRange, TrainingData
from app.data.fields import MAX_AHEAD_MS, format_time, now_ms
from app.files.events import event_values
from app.files.options import PREVIEW_ROWS, ReadOptions
from app.files.ratings import rating_values
from app.files.reader import Reading, RowCheck, reading
from app.files.times import load_with_times

_BATCH_ROWS = 1_000_000  # read at once for training
_SAMPLED_IDS = 500


def check_feedback(file: Reading, scale: RatingRange | None) -> None:
    """Checks every row, fills in the summary, and leaves the valid rows in the table `sorted`."""
    summary = file.summary
    values, checks = rating_values(file, scale) if summary.kind == "ratings" else event_values(file)
    future = RowCheck("time", f"time_ms > {now_ms() + MAX_AHEAD_MS}", "is more than a day ahead")
    file.settle(load_with_times(file, ["time"], values, [*checks, future]))

    valid = "FROM rows WHERE fault IS NULL"
    dated = f"FILTER (time_ms <> {UNDATED})"
    low, high, first, last, summary.undated = file.one(f"""
        SELECT min(value), max(value), min(time_ms) {dated}, max(time_ms) {dated},
            count(*) - count(*) {dated} {valid}""")
    summary.rating_range = (low, high) if summary.kind == "ratings" and summary.valid else None
    summary.time_range = None if first is None else (format_time(first), format_time(last))
    rows = file.db.execute(f"SELECT user, item, kind, value, time_ms {valid} LIMIT {PREVIEW_ROWS}")
    for user, item, kind, value, ms in rows.fetchall():
        what = {"type": Kind(kind).name.lower()} if kind else {"rating": value}
        when = None if ms == UNDATED else format_time(ms)
        summary.preview.append({"user_id": user, "item_id": item, **what, "timestamp": when})

    for role in ("user", "item"):
        file.db.execute(f"""CREATE TABLE {role}s AS
            SELECT {role}, (row_number() OVER (ORDER BY min(n)) - 1)::INTEGER AS {role}_number,
                coalesce(min(time_ms) {dated}, {ON_ARRIVAL}) AS {role}_earliest
            {valid} GROUP BY {role} ORDER BY {role}_number""")
    summary.users, summary.items = file.one(
        "SELECT count(*), (SELECT count(*) FROM items) FROM users"
    )
    # Of the rows for one slot and day, the winner comes first.
    file.db.execute("""
        CREATE TABLE sorted AS SELECT user_number, item_number, kind, value, time_ms
        FROM rows JOIN users USING (user) JOIN items USING (item) WHERE fault IS NULL
        ORDER BY user_number, kind, item_number, time_ms DESC, n DESC;
        DROP TABLE loaded""")


def sample_of_ids(file: Reading, role: str) -> list[str]:
    """Distinct users or items that `check_feedback` passed, from all over the file."""
    query = f"SELECT {role} FROM {role}s ORDER BY hash({role}) LIMIT {_SAMPLED_IDS}"
    return [id for (id,) in file.db.execute(query).fetchall()]


def feedback_batches(file: Reading, size: Callable[[], int]) -> Iterator[Batch]:
    """The rows that `check_feedback` passed, grouped by user. Counts the repeats that it drops."""
    item_ids, _, earliest = file.db.execute("FROM items").fetchnumpy().values()
    last_slot, last_day, end = -1, 0, 0
    while end < file.summary.valid:
        start, end = end, end + size()
        query = f"FROM sorted WHERE rowid >= {start} AND rowid < {end}"
        users, items, kinds, values, times = file.db.execute(query).fetchnumpy().values()
        row_slots, days = slots(users, kinds, items), days_of(kinds, times)
        kept = (np.diff(row_slots, prepend=last_slot) != 0) | (np.diff(days, prepend=last_day) != 0)
        last_slot, last_day = row_slots[-1], days[-1]
        file.summary.repeated += len(kept) - int(kept.sum())
        if kept.any():
            users, first = users[kept], users[kept][0]
            query = f"SELECT user FROM users WHERE user_number BETWEEN {first} AND {users[-1]}"
            present, items = np.unique(items[kept], return_inverse=True)
            yield Batch(
                file.db.execute(query).fetchnumpy()["user"].tolist(),
                item_ids[present].tolist(),
                users - first,
                items.astype(np.int32),
                kinds[kept],
                values[kept],
                times[kept],
                earliest[present],
            )


def read_training_files(paths: Sequence[Path], options: ReadOptions) -> list[TrainingData]:
    """For `evaluate`: one for each path, with users and items numbered alike. Any scale will do."""
    if options.kind == "items":
        raise InvalidInput("Models are compared on ratings or events, not on items.")
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    files = []
    for path in paths:
        with reading(path, options) as file:
            check_feedback(file, scale=None)
            if not file.summary.valid:
                raise InvalidInput(f"Every row of {path} was dropped.")
            parts = [
                (
                    _numbers(batch.user_ids, users)[batch.users],
                    _numbers(batch.item_ids, items)[batch.items],
                    batch.kinds,
                    batch.values.astype(np.float32),
                    to_seconds(batch.times),
                )
                for batch in feedback_batches(file, lambda: _BATCH_ROWS)
            ]
        files.append([np.concatenate(column) for column in zip(*parts, strict=True)])
    no_tags = [()] * len(items)
    return [
        replace(TrainingData.of(who, History.of(*rows), no_tags), user_count=len(users))
        for who, *rows in files
    ]


def _numbers(ids: Sequence[str], numbers: dict[str, int]) -> Ints:
    return np.array([numbers.setdefault(one, len(numbers)) for one in ids], np.int32)
