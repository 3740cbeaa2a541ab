"""Ratings and events: from an open file to checked batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.data.aliases import Ints
from app.data.batch import UNDATED, Batch, days_of, slots, to_seconds
from app.data.errors import InvalidInput
from app.data.feedback import EVENT_KINDS, History, Kind, RatingRange, TrainingData
from app.data.fields import COMPACT_DATES, MAX_AHEAD_MS, MILLISECONDS_FROM, format_time, now_ms
from app.files.options import PREVIEW_ROWS, DateOrder, ReadOptions
from app.files.reader import Reading, RowCheck, reading

_BATCH_ROWS = 1_000_000  # read at once for training
_LOCAL_DATE = r"^(\d\d?)[./-](\d\d?)[./-](\d\d(?:\d\d)?)\b"
_DAYS = ("%Y-%m-%d", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_COMPACT = ["%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"]
_NUMBER = "try_cast(time AS DOUBLE)"
# A spreadsheet counts days from 1900. These are the years 1990 to 2100.
_DAY_NUMBERS = "BETWEEN 32874 AND 73051"


def _milliseconds(order: DateOrder | None) -> str:
    """`parse_time` in SQL, and beyond it the dates that spreadsheets write."""
    local = {"dmy": ("%d/%m/%y", "%d/%m/%Y"), "mdy": ("%m/%d/%y", "%m/%d/%Y"), None: ()}[order]
    formats = [day + clock for day in local + _DAYS for clock in _CLOCKS] + _COMPACT
    iso = "try_cast(replace(replace(time, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)"
    compact_date = f"try_strptime({_NUMBER}::VARCHAR, '%Y%m%d.0')"
    return rf"""CASE
        WHEN time IS NULL THEN {UNDATED}
        WHEN {_NUMBER} BETWEEN {COMPACT_DATES[0]} AND {COMPACT_DATES[1]}
            AND {compact_date} NOTNULL THEN epoch_ms({compact_date})
        WHEN {_NUMBER} >= 0 AND NOT contains(time, '_') THEN try_cast(
            {_NUMBER} * if({_NUMBER} < {MILLISECONDS_FROM}, 1000, 1) AS BIGINT)
        WHEN time IN ('NULL', '\N', 'NA', 'NaT') THEN {UNDATED}
        WHEN regexp_matches(time, '\d') THEN nullif(epoch_us(coalesce(
            if(regexp_matches(time, '^\d\d\d\d'), {iso}, NULL),
            try_strptime(regexp_replace(time, '{_LOCAL_DATE}', '\1/\2/\3'), {formats})
        )) // 1000, {UNDATED})
    END"""


def _load(file: Reading, scale: RatingRange | None, order: DateOrder | None) -> list[RowCheck]:
    if file.options.kind == "ratings":
        text = "if(contains(rating, '_'), NULL, replace(rating, ',', '.'))"
        values = {"kind": f"{Kind.RATING.value}::UTINYINT", "value": f"try_cast({text} AS DOUBLE)"}
        checks = [RowCheck("rating", "value IS NULL OR NOT isfinite(value)", "must be a number")]
        if file.source.separator != ";":
            fails = r"contains(rating, ',') AND regexp_full_match(rating, '-?[1-9]\d*,\d{3}')"
            checks += [RowCheck("rating", fails, "could be thousands or decimals; drop the comma")]
        if scale:
            fails = f"value NOT BETWEEN '{scale[0]}'::DOUBLE AND '{scale[1]}'::DOUBLE"
            checks += [
                RowCheck("rating", fails, f"is outside the scale {scale[0]:g} to {scale[1]:g}")
            ]
    else:
        kinds = " ".join(f"WHEN '{name}' THEN {kind.value}" for name, kind in EVENT_KINDS.items())
        name = f"lower(coalesce(type, '{file.options.event_type or ''}'))"
        values = {"kind": f"(CASE {name} {kinds} END)::UTINYINT", "value": "0::DOUBLE"}
        checks = [RowCheck("type", "kind IS NULL", f"must be one of {', '.join(EVENT_KINDS)}")]
    future = "is more than a day ahead; Unix times must be in seconds or milliseconds"
    checks += [
        RowCheck("time", "ms IS NULL", "must be Unix seconds or milliseconds, or ISO 8601"),
        RowCheck("time", f"ms < {UNDATED}", "must not be before 1970"),
        RowCheck("time", f"ms > {now_ms() + MAX_AHEAD_MS}", future),
    ]
    times = {"ms": _milliseconds(order), "day_number": f"{_NUMBER} {_DAY_NUMBERS}"}
    return file.load(values | times, checks)


def _date_order(file: Reading) -> DateOrder | None:
    """The order that dates like 25/01/2024 prove, if the file has such dates."""
    part = f"try_cast(regexp_extract(cell, '{_LOCAL_DATE}', {{}}) AS INTEGER)".format
    first, second, n, cell = file.one(f"""
        SELECT max({part(1)}), max({part(2)}), min(n), arg_min(cell, n) FROM rows
        WHERE ms IS NULL AND regexp_matches(cell, '{_LOCAL_DATE}')""")
    if n is None:
        return None
    if (first > 12) == (second > 12):
        raise InvalidInput(
            f"In {file.summary.columns['time']!r}, the day and month could be either way round "
            f"({file.source.locate([n])[n]}: {cell[:60]!r}). Add --date-order dmy or mdy."
        )
    return "dmy" if first > 12 else "mdy"


def _scale_advice(file: Reading, scale: RatingRange) -> str:
    low, high = file.one("SELECT min(value), max(value) FROM rows WHERE isfinite(value)")
    if low is None or scale[0] <= low <= high <= scale[1]:
        return ""
    return (
        f"The ratings run from {low:g} to {high:g}. If they are right, set "
        "PREDILECT_RATING_SCALE to their lowest and highest possible values, as in 0,10. "
    )


def check_feedback(file: Reading, scale: RatingRange | None) -> None:
    """Checks every row, fills in the summary, and leaves the valid rows in the table `sorted`."""
    summary = file.summary
    checks = _load(file, scale, file.options.date_order)
    if not file.options.date_order and (order := _date_order(file)):
        checks = _load(file, scale, order)
    if file.one("SELECT bool_and(day_number) FROM rows")[0]:
        raise InvalidInput(
            f"{summary.columns['time']!r} holds a spreadsheet's day numbers, not Unix times. "
            "Format them as dates, or leave them out with --columns time=."
        )
    file.settle(checks, _scale_advice(file, scale) if scale and summary.kind == "ratings" else "")

    valid = "FROM rows WHERE fault IS NULL"
    dated = f"FILTER (ms <> {UNDATED})"
    low, high, first, last, summary.undated = file.one(f"""
        SELECT min(value), max(value), min(ms) {dated}, max(ms) {dated},
            count(*) - count(*) {dated} {valid}""")
    summary.rating_range = (low, high) if summary.kind == "ratings" else None
    summary.time_range = None if first is None else (format_time(first), format_time(last))
    rows = file.db.execute(f"SELECT user, item, kind, value, ms {valid} LIMIT {PREVIEW_ROWS}")
    for user, item, kind, value, ms in rows.fetchall():
        what = {"type": Kind(kind).name.lower()} if kind else {"rating": value}
        when = None if ms == UNDATED else format_time(ms)
        summary.preview.append({"user_id": user, "item_id": item, **what, "timestamp": when})

    for role in ("user", "item"):
        file.db.execute(f"""CREATE TABLE {role}s AS
            SELECT {role}, (row_number() OVER (ORDER BY min(n)) - 1)::INTEGER AS {role}_number
            {valid} GROUP BY {role} ORDER BY {role}_number""")
    summary.users, summary.items = file.one(
        "SELECT count(*), (SELECT count(*) FROM items) FROM users"
    )
    # Of the rows for one slot and day, the winner comes first.
    file.db.execute("""
        CREATE TABLE sorted AS SELECT user_number, item_number, kind, value, ms
        FROM rows JOIN users USING (user) JOIN items USING (item) WHERE fault IS NULL
        ORDER BY user_number, kind, item_number, ms DESC, n DESC;
        DROP TABLE loaded""")


def feedback_batches(file: Reading, size: Callable[[], int]) -> Iterator[Batch]:
    """The rows that `check_feedback` passed, grouped by user. Counts the repeats that it drops."""
    item_ids = file.db.execute("SELECT item FROM items").fetchnumpy()["item"]
    last_slot, last_day, end = -1, 0, 0
    while end < file.summary.received - file.summary.invalid:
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
