"""Times in a file, as SQL over a column of text."""

import re
from collections.abc import Sequence
from functools import partial

from app.data.batch import UNDATED
from app.data.errors import Fix, InvalidInput
from app.data.fields import COMPACT_DATES, LAST_MS, MILLISECONDS_FROM, now_ms
from app.files.advice import Advice, advise, refusal
from app.files.options import DateOrder, ReadOptions
from app.files.reader import Reading, RowCheck, Values
from app.files.roles import columns_fix, given_columns, is_sure_name

_LOCAL_DATE = r"^(\d\d?)[./-](\d\d?)[./-](\d\d(?:\d\d)?)\b"
_DAYS = ("%Y-%m-%d", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ", %I:%M %p", ", %I:%M:%S %p")
_COMPACT_FORMS = ("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ")
# As mail, Unix's `date` and JavaScript write times, less the zone.
_WEEKDAY_FORMS = ("%a, %d %b %Y %H:%M:%S", "%a %b %d %H:%M:%S %Y", "%a %b %d %Y %H:%M:%S")
# Year 1 is the zero of Go and .NET, and year 0 is MySQL's.
_NO_TIME = r"NULL|\\N|NA|N/A|NaT|None|(000[01]-0[01]-0[01]|0?1/0?1/0001).*|-62135596800(000)?"
_YEAR_MS = 366 * 86_400_000
_DOTNET_TICKS = "BETWEEN 6.2e17 AND 6.5e17"  # which would pass for nanoseconds of about 1990
_COMPACT_TIMES = "BETWEEN 19700101000000 AND 20991231235959"
# A spreadsheet counts days from 1900. These are the years 1990 to 2100.
_DAY_NUMBERS = "BETWEEN 32874 AND 73051"

# The groups are the clock's end, an offset or else an abbreviation, and a year that may follow.
# What stands after an offset, as in `+0200 CEST`, only repeats it.
_ZONE = (
    r"(?i)(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?"
    r"(?:(?:GMT|UTC)?([+-]\d\d:?\d\d)(?: [A-Z(+-].*|\[.*)?|([A-Z]{3,5}))( \d{4})?$"
)
_OFFSETS = {
    "-10:00": "HST",
    "-09:00": "AKST",
    "-08:00": "PST AKDT",
    "-07:00": "PDT MST",
    "-06:00": "MDT",
    "-05:00": "EST CDT",
    "-04:00": "EDT",
    "-03:00": "BRT",
    "+00:00": "UTC GMT WET",
    "+01:00": "CET WEST WAT",
    "+02:00": "CEST EET SAST",
    "+03:00": "EEST MSK EAT",
    "+08:00": "HKT SGT AWST",
    "+09:00": "JST KST",
    "+10:00": "AEST",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
}
_AMBIGUOUS_ZONES = {
    "BST": {"+01:00": "Britain", "+06:00": "Bangladesh"},
    "CST": {"-06:00": "North America", "+08:00": "China"},
    "IST": {"+05:30": "India", "+01:00": "Ireland", "+02:00": "Israel"},
    "AST": {"-04:00": "the Atlantic", "+03:00": "Arabia"},
}


def load_with_times(
    file: Reading, roles: Sequence[str], values: Values, checks: Sequence[RowCheck]
) -> list[RowCheck]:
    """`Reading.load`, with a further value for each role: `time_ms` for `time`, or `UNDATED`."""
    zones, present = _zones(file.options), [role for role in roles if role in file.source.chosen]
    read = _item_date if file.options.kind == "items" else _milliseconds

    def load(order: DateOrder | None) -> list[RowCheck]:
        times = {f"{role}_ms": str(UNDATED) + "::BIGINT" for role in roles}
        times |= {f"{role}_ms": read(role, order, zones) for role in present}
        days = {f"{role}_is_day": f"try_cast({role} AS DOUBLE) {_DAY_NUMBERS}" for role in present}
        time_checks = [check for role in present for check in _checks(file, role, order, zones)]
        return file.load(values | times | days, [*checks, *time_checks])

    all_checks = load(file.options.date_order)
    if not file.options.date_order and (order := _date_order(file, present, all_checks)):
        all_checks = load(order)
    for role in present:
        if file.one(f"SELECT bool_and({role}_is_day) FROM rows")[0]:
            raise refusal(
                f"{file.summary.columns[role]!r} holds a spreadsheet's day numbers.",
                advise(
                    "Format them as dates, or leave them out with {}.",
                    columns_fix(file.options, {role: ""}),
                ),
            )
    return all_checks


def _zones(options: ReadOptions) -> dict[str, str]:
    """Each abbreviation's offset."""
    zones = {name: offset for offset, names in _OFFSETS.items() for name in names.split()}
    for entry in options.zones.split(",") if options.zones else ():
        # In a query string, a plus that is not escaped arrives as a space.
        if not (given := re.fullmatch(r" *([A-Za-z]{3,5})=([ +-])([01]\d):?([0-5]\d) *", entry)):
            raise InvalidInput(f"--zones cannot use {entry!r}. Write it like BST=+01:00.")
        zones[given[1].upper()] = f"{given[2].strip() or '+'}{given[3]}:{given[4]}"
    return zones


def _zone_of(time: str) -> str:
    return f"upper(regexp_extract({time}, '{_ZONE}', 3))"


def _checks(
    file: Reading, role: str, order: DateOrder | None, zones: dict[str, str]
) -> list[RowCheck]:
    is_sure = role in given_columns(file.options) or is_sure_name(
        file.summary.columns[role], role, file.options
    )
    if role == "published_at" and not is_sure:  # a `Coming soon` there is no reason to lose an item
        fails = f"{role}_ms IS NULL AND {order is None} AND regexp_matches({role}, '{_LOCAL_DATE}')"
        return [RowCheck(role, fails, "needs the order of its day and month")]
    unclear_zone = f"if({role}_ms IS NULL, {_zone_of(role)} NOT IN {['', *zones]}, false)"
    return [
        RowCheck(role, unclear_zone, "has an unclear time zone", partial(_zone_advice, file)),
        RowCheck(role, f"{role}_ms IS NULL", "must be a date, ISO 8601 or a Unix time"),
        RowCheck(role, f"{role}_ms < {UNDATED}", "must not be before 1970"),
        RowCheck(role, f"{role}_ms > {LAST_MS}", "must be before the year 10000"),
    ]


def _zone_advice(file: Reading, fault: int) -> Advice:
    (zone,) = file.one(f"SELECT min({_zone_of('cell')}) FROM rows WHERE fault = {fault}")
    meanings, given = _AMBIGUOUS_ZONES.get(zone, {}), file.options.zones
    entries = [f"{zone}={offset}" for offset in meanings or ["+00:00", *_OFFSETS]]
    fix = Fix("zones", [f"{given},{entry}" if given else entry for entry in dict.fromkeys(entries)])
    places = " or ".join(f"{offset} in {place}" for offset, place in meanings.items())
    return advise(f"{zone} is {places or 'not known here'}. Give its offset, as in {{}}.", fix)


def _item_date(time: str, order: DateOrder | None, zones: dict[str, str]) -> str:
    """0, infinity and an expiry before 1970 mean no date. An older item counts as from 1970."""
    year = f"epoch_ms(try_cast(left({time} || '-01-01', 10) AS DATE))"
    is_year = rf"regexp_full_match({time}, '[12]\d\d\d(-\d\d)?')"
    # A year such as 60 is read as 2060, and would keep an old film from being listed.
    is_last_century = rf"ms > {now_ms() + _YEAR_MS} AND NOT regexp_matches({time}, '\d{{4}}')"
    too_old = f"ms < {UNDATED}" + (f" OR {is_last_century}" if time == "published_at" else "")
    return f"""[CASE
        WHEN {time} IN ('0', 'infinity', '-infinity') OR ms > {LAST_MS} THEN {UNDATED}
        WHEN {too_old} THEN {UNDATED if time == "expires_at" else 0}
        ELSE ms
    END FOR ms IN [if({is_year}, {year}, {_milliseconds(time, order, zones)})]][1]"""


def _milliseconds(time: str, order: DateOrder | None, zones: dict[str, str]) -> str:
    """`parse_time` in SQL, and beyond it what spreadsheets, databases and logs write."""
    number, whole = f"try_cast({time} AS DOUBLE)", f"try_cast({time} AS BIGINT)"
    compact_date = f"try_strptime({number}::VARCHAR, '%Y%m%d.0')"
    without_zone = rf"regexp_replace({time}, '{_ZONE}', '\1\4')"
    stated = f"nullif(regexp_extract({time}, '{_ZONE}', 2), '')"
    offset = f"coalesce({stated}, (MAP {zones})[{_zone_of(time)}])"
    offset_ms = f"-epoch_ms(try_cast('1970-01-01 00:00:00' || {offset} AS TIMESTAMPTZ))"
    return rf"""CASE
        WHEN {time} IS NULL THEN {UNDATED}
        WHEN {number} BETWEEN {COMPACT_DATES[0]} AND {COMPACT_DATES[1]}
            AND {compact_date} NOTNULL THEN epoch_ms({compact_date})
        WHEN {number} >= 0 AND NOT contains({time}, '_') THEN CASE
            WHEN {number} {_DOTNET_TICKS} THEN NULL
            WHEN {number} {_COMPACT_TIMES}
                THEN epoch_ms(try_strptime({time}, '%Y%m%d%H%M%S'))
            WHEN {number} <= {LAST_MS}
                THEN try_cast({number} * if({number} < {MILLISECONDS_FROM}, 1000, 1) AS BIGINT)
            ELSE {whole} // if({number} <= {1000 * LAST_MS}, 1000, 1000000) END
        WHEN regexp_full_match({time}, '[1-9]\d\d\d-[-\d:.+TZ ]*') THEN {_written(time, order)}
        WHEN regexp_full_match({time}, '{_NO_TIME}') THEN {UNDATED}
        WHEN regexp_matches({time}, '{_ZONE}') THEN {_written(without_zone, order)} - ({offset_ms})
        WHEN regexp_matches({time}, '\d') THEN {_written(time, order)}
    END"""


def _written(text: str, order: DateOrder | None) -> str:
    local = {"dmy": ("%d/%m/%y", "%d/%m/%Y"), "mdy": ("%m/%d/%y", "%m/%d/%Y"), None: ()}[order]
    forms = [day + clock for day in local + _DAYS for clock in _CLOCKS]
    forms += [*_COMPACT_FORMS, *_WEEKDAY_FORMS]
    iso = f"try_cast(replace(replace({text}, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)"
    return rf"""nullif(epoch_us(coalesce(
        if(regexp_matches({text}, '^\d\d\d\d'), {iso}, NULL),
        try_strptime(regexp_replace({text}, '{_LOCAL_DATE}', '\1/\2/\3'), {forms})
    )) // 1000, {UNDATED})"""


def _date_order(file: Reading, roles: Sequence[str], checks: list[RowCheck]) -> DateOrder | None:
    """The order that dates like 25/01/2024 prove, if the file has such dates."""
    of_times = [number for number, check in enumerate(checks) if check.role in roles]
    n, cell, fault = file.one(f"""
        SELECT min(n), arg_min(cell, n), arg_min(fault, n) FROM rows
        WHERE fault IN {of_times}::SMALLINT[] AND regexp_matches(cell, '{_LOCAL_DATE}')""")
    if n is None:
        return None
    part = f"try_cast(regexp_extract(cell, '{_LOCAL_DATE}', {{}}) AS INTEGER)".format
    dates = f"SELECT unnest([{', '.join(roles)}]) AS cell FROM cells"
    first, second = file.one(f"SELECT max({part(1)}), max({part(2)}) FROM ({dates})")
    if (first > 12) == (second > 12):
        column = file.summary.columns[str(checks[fault].role)]
        raise refusal(
            f"In {column!r}, the day and month could be either way round "
            f"({file.source.locate([n])[n]}: {cell[:60]!r}).",
            advise(
                "If the day comes first, add {}; otherwise mdy.", Fix("date_order", ["dmy", "mdy"])
            ),
        )
    return "dmy" if first > 12 else "mdy"
