"""Times in a file, as SQL over a column of text."""

from collections.abc import Sequence

from app.data.batch import UNDATED
from app.data.errors import InvalidInput
from app.data.fields import COMPACT_DATES, LAST_MS, MILLISECONDS_FROM
from app.files.options import DateOrder
from app.files.reader import Reading, RowCheck

_LOCAL_DATE = r"^(\d\d?)[./-](\d\d?)[./-](\d\d(?:\d\d)?)\b"
_DAYS = ("%Y-%m-%d", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_COMPACT = ["%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"]
# A spreadsheet counts days from 1900. These are the years 1990 to 2100.
_DAY_NUMBERS = "BETWEEN 32874 AND 73051"


def load_with_times(
    file: Reading, roles: Sequence[str], values: dict[str, str], checks: Sequence[RowCheck]
) -> list[RowCheck]:
    """`Reading.load`, with a further value for each role: `time_ms` for `time`, or `UNDATED`."""
    time_checks = [check for role in roles for check in _checks(role)]

    def load(order: DateOrder | None) -> list[RowCheck]:
        times = {f"{role}_ms": _milliseconds(role, order) for role in roles}
        days = {f"{role}_is_day": f"try_cast({role} AS DOUBLE) {_DAY_NUMBERS}" for role in roles}
        return file.load(values | times | days, [*checks, *time_checks])

    all_checks = load(file.options.date_order)
    if not file.options.date_order and (order := _date_order(file, roles, all_checks)):
        all_checks = load(order)
    for role in roles:
        if file.one(f"SELECT bool_and({role}_is_day) FROM rows")[0]:
            raise InvalidInput(
                f"{file.summary.columns[role]!r} holds a spreadsheet's day numbers, not Unix "
                f"times. Format them as dates, or leave them out with --columns {role}=."
            )
    return all_checks


def _checks(role: str) -> list[RowCheck]:
    return [
        RowCheck(role, f"{role}_ms IS NULL", "must be Unix seconds or milliseconds, or ISO 8601"),
        RowCheck(role, f"{role}_ms < {UNDATED}", "must not be before 1970"),
        RowCheck(
            role,
            f"{role}_ms > {LAST_MS}",
            "must be Unix seconds or milliseconds, before the year 10000",
        ),
    ]


def _milliseconds(time: str, order: DateOrder | None) -> str:
    """`parse_time` in SQL, and beyond it the dates that spreadsheets write."""
    local = {"dmy": ("%d/%m/%y", "%d/%m/%Y"), "mdy": ("%m/%d/%y", "%m/%d/%Y"), None: ()}[order]
    formats = [day + clock for day in local + _DAYS for clock in _CLOCKS] + _COMPACT
    number = f"try_cast({time} AS DOUBLE)"
    iso = f"try_cast(replace(replace({time}, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)"
    compact_date = f"try_strptime({number}::VARCHAR, '%Y%m%d.0')"
    return rf"""CASE
        WHEN {time} IS NULL THEN {UNDATED}
        WHEN {number} BETWEEN {COMPACT_DATES[0]} AND {COMPACT_DATES[1]}
            AND {compact_date} NOTNULL THEN epoch_ms({compact_date})
        WHEN {number} >= 0 AND NOT contains({time}, '_') THEN try_cast(
            {number} * if({number} < {MILLISECONDS_FROM}, 1000, 1) AS BIGINT)
        WHEN {time} IN ('NULL', '\N', 'NA', 'NaT') THEN {UNDATED}
        WHEN regexp_matches({time}, '\d') THEN nullif(epoch_us(coalesce(
            if(regexp_matches({time}, '^\d\d\d\d'), {iso}, NULL),
            try_strptime(regexp_replace({time}, '{_LOCAL_DATE}', '\1/\2/\3'), {formats})
        )) // 1000, {UNDATED})
    END"""


def _date_order(file: Reading, roles: Sequence[str], checks: list[RowCheck]) -> DateOrder | None:
    """The order that dates like 25/01/2024 prove, if the file has such dates."""
    of_times = [number for number, check in enumerate(checks) if check.role in roles]
    n, cell, fault = file.one(f"""
        SELECT min(n), arg_min(cell, n), arg_min(fault, n)
        FROM rows WHERE fault IN {of_times} AND regexp_matches(cell, '{_LOCAL_DATE}')""")
    if n is None:
        return None
    part = f"try_cast(regexp_extract(cell, '{_LOCAL_DATE}', {{}}) AS INTEGER)".format
    dates = f"SELECT unnest([{', '.join(roles)}]) AS cell FROM cells"
    first, second = file.one(f"SELECT max({part(1)}), max({part(2)}) FROM ({dates})")
    if (first > 12) == (second > 12):
        column = file.summary.columns[str(checks[fault].role)]
        raise InvalidInput(
            f"In {column!r}, the day and month could be either way round "
            f"({file.source.locate([n])[n]}: {cell[:60]!r}). Add --date-order dmy or mdy."
        )
    return "dmy" if first > 12 else "mdy"
