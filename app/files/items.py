"""Items: from an open file to checked updates. An empty cell leaves the stored value alone."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, cast

from app.data.batch import UNDATED
from app.data.fields import (
    CONTROL_CHARACTERS,
    MAX_DESCRIPTION_LENGTH,
    MAX_ID_BYTES,
    MAX_TAGS,
    MAX_TITLE_LENGTH,
    format_time,
    now_ms,
)
from app.data.items import ItemUpdate
from app.files.advice import Advice, advise, joined
from app.files.cells import LISTED, read_hidden, read_list
from app.files.mappings import Statuses
from app.files.names import EMPTY, plain
from app.files.options import PREVIEW_ROWS
from app.files.properties import property_changes, property_values
from app.files.reader import Reading, RowCheck, Values
from app.files.roles import ITEM_DATES, PropertyColumn, playing, property_columns
from app.files.source import literal
from app.files.times import load_with_times
from app.files.writer import TAG_SEPARATORS

_MAX_STATUSES = 20  # a column with more unknown ones holds something else
# Each field of an update but its properties, and the SQL for it.
_FIELDS = {
    "item_id": "item",
    "title": "name",
    "tags": "tag_list",
    "available": "is_available",
    "deleted": "nullif(is_deleted, false)",  # no file brings a deleted item back
    "description": "about",
    **{role: f"nullif({role}_ms, {UNDATED})" for role in ITEM_DATES},
}


def check_items(file: Reading) -> None:
    """Checks every row, fills in the summary, and leaves the valid rows in the view `updates`."""
    parts = _text_values(file), _tag_values(file), _flag_values(file), property_values(file)
    values = {name: sql for some, _ in parts for name, sql in some.items()}
    checks = [check for _, some in parts for check in some]
    file.settle(load_with_times(file, ITEM_DATES, values, checks))

    columns = ", ".join([*_FIELDS.values(), *parts[-1][0]])
    file.db.execute(f"CREATE VIEW updates AS SELECT n, {columns} FROM rows WHERE fault IS NULL")
    summary, now = file.summary, now_ms()
    is_withheld = (
        f"NOT is_available OR published_at_ms > {now} OR expires_at_ms BETWEEN 0 AND {now}"
    )
    summary.items, summary.withheld, summary.unread_dates = file.one(f"""
        SELECT count(DISTINCT item), count(DISTINCT item) FILTER ({is_withheld}),
            count(*) FILTER (published_at_ms IS NULL)
        FROM rows WHERE fault IS NULL""")
    summary.repeated = summary.valid - summary.items
    for row in file.db.execute(f"FROM updates LIMIT {PREVIEW_ROWS}").fetchall():
        update = _update([row], property_columns(file.options))
        dates = {name: format_time(update[name]) for name in ITEM_DATES if name in update}
        summary.preview.append(update | dates)


def _text_values(file: Reading) -> tuple[Values, list[RowCheck]]:
    values, checks = {"name": "title", "about": "description"}, []
    if file.source.separator is None:  # a description may come as a list of paragraphs
        joined = "nullif(array_to_string(try_cast(description::JSON AS TEXT[]), chr(10)), '')"
        values["about"] = f"if(starts_with(raw_description, '['), {joined}, description)"
        checks += [
            RowCheck("title", "regexp_matches(raw_title, '^[[{]')", "must be plain text"),
            RowCheck("description", "starts_with(raw_description, '{')", "must be plain text"),
        ]
    for role, value, limit in (
        ("title", "name", MAX_TITLE_LENGTH),
        ("description", "about", MAX_DESCRIPTION_LENGTH),
    ):
        fails = f"length({value}) > {limit} OR contains({value}, chr(0))"
        checks.append(RowCheck(role, fails, f"must be at most {limit} characters, with no NUL"))
    return values, checks


def _tag_values(file: Reading) -> tuple[Values, list[RowCheck]]:
    """An item has the tags of all such columns."""
    file.define("read_list", read_list, "TEXT[]")
    is_bad = f"strlen(tag) > {MAX_ID_BYTES} OR regexp_matches(tag, '{CONTROL_CHARACTERS}')"
    message = f"must be tags of at most {MAX_ID_BYTES} bytes, plain or as objects with a name"
    values: Values = {}
    checks, so_far = [], "NULL::TEXT[]"
    for role in playing("tags", file.source.chosen):
        values[f"{role}_found"] = _tags_of(file, role)
        so_far = f"list_concat({so_far}, {role}_found)" if len(values) > 1 else f"{role}_found"
        fails = f"{role} NOTNULL AND {role}_found IS NULL"
        fails += f" OR len([tag FOR tag IN {role}_found IF {is_bad}]) > 0"
        too_many = f"if(len({so_far}) > {MAX_TAGS}, list_unique({so_far}) > {MAX_TAGS}, false)"
        checks.append(RowCheck(role, fails, message))
        checks.append(RowCheck(role, too_many, f"gives the item more than {MAX_TAGS} tags"))
    are_empty = " AND ".join(["true", *(f"{name} IS NULL" for name in values)])
    return values | {"tag_list": f"if({are_empty}, NULL, {so_far})"}, checks


def _tags_of(file: Reading, role: str) -> str:
    is_listed = f"regexp_full_match({role}, {literal(LISTED)})"
    if file.summary.columns[role].endswith(":token_seq"):  # a header that declares its type
        separator = " "
    else:
        found = ", ".join(f"bool_or(contains({role}, '{mark}'))" for mark in TAG_SEPARATORS)
        used = file.one(f"SELECT {found} FROM cells WHERE NOT {is_listed}")
        separator = TAG_SEPARATORS[used.index(True) if True in used else 0]
    empty = ", ".join(map(literal, ("", *EMPTY)))
    split = (
        f"[trim(tag) FOR tag IN string_split({role}, '{separator}') IF trim(tag) NOT IN ({empty})]"
    )
    return f"if({is_listed}, read_list({role}), {split})"


def _flag_values(file: Reading) -> tuple[Values, list[RowCheck]]:
    """An item is available only if all such columns say so."""
    statuses, chosen = Statuses(file.options), file.source.chosen
    file.define("read_status", statuses.meaning_of, "TEXT")
    file.define("read_hidden", read_hidden, "BOOLEAN")

    def read(role: str, function: str) -> str:
        """Most cells spare the call to Python."""
        is_count = "stock" in plain(file.summary.columns.get(role, ""))
        count = f"WHEN regexp_full_match({role}, '[1-9][0-9]*') THEN true" if is_count else ""
        return f"""CASE WHEN {role} IS NULL OR {role} IN ('true', 'false') THEN {role} = 'true'
            {count} ELSE {function}({role})::BOOLEAN END"""

    values, checks = {"is_deleted": read("deleted", "read_hidden")}, []
    offers = ["NULL::BOOLEAN"]
    for role in playing("available", chosen):
        values[f"is_{role}_true"] = read(role, "read_status")
        offers.append(f"is_{role}_true")
        fails, advice = (
            f"{role} NOTNULL AND is_{role}_true IS NULL",
            partial(_status_advice, file, role),
        )
        checks.append(
            RowCheck(role, fails, "is neither true nor false, nor a known status", advice)
        )
    for role in playing("hidden", chosen):
        values[f"is_{role}"] = read(role, "read_hidden")
        offers.append(f"NOT is_{role}")
    for role in (*playing("hidden", chosen), "deleted"):
        fails = f"{role} NOTNULL AND is_{role} IS NULL"
        checks.append(RowCheck(role, fails, "must be true, false or a time"))
    return values | {"is_available": f"least({', '.join(offers)})"}, checks


def _status_advice(file: Reading, role: str, fault: int) -> Advice | None:
    unknown = [*file.commonest_cells(fault, _MAX_STATUSES + 1)]
    if len(unknown) > _MAX_STATUSES:
        return None
    fix = Statuses(file.options).fix(unknown, ["false", "true"])
    mapping = advise("Say whether items with each status are available, as in {}.", fix)
    return joined([mapping, file.leave_out(role)])


def item_batches(file: Reading, size: Callable[[], int]) -> Iterator[list[ItemUpdate]]:
    """One update for each item, in file order."""
    file.db.execute("FROM updates ORDER BY min(n) OVER (PARTITION BY item), n")
    rows = chain.from_iterable(iter(lambda: file.db.fetchmany(1000), []))
    properties = property_columns(file.options)
    updates = (_update(repeats, properties) for _, repeats in groupby(rows, itemgetter(1)))
    while batch := list(islice(updates, size())):
        yield cast(list[ItemUpdate], batch)


def _update(rows: Iterable[tuple[Any, ...]], properties: list[PropertyColumn]) -> dict[str, Any]:
    """From an item's rows of `updates`."""
    update: dict[str, Any] = {}
    for _, *cells in rows:
        fields = zip(_FIELDS, cells, strict=False)
        update |= {name: value for name, value in fields if value is not None}
        if changes := property_changes(properties, cells[len(_FIELDS) :]):
            update["properties"] = update.get("properties", {}) | changes
    if "tags" in update:
        update["tags"] = list(dict.fromkeys(update["tags"]))
    return update
