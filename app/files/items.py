"""Items: from an open file to checked updates. An empty cell leaves the stored value alone."""

from collections.abc import Callable, Iterable, Iterator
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
)
from app.data.items import ItemUpdate
from app.files.columns import ITEM_DATES, PropertyColumn, property_columns
from app.files.options import PREVIEW_ROWS
from app.files.properties import PropertyCells, property_changes
from app.files.reader import Reading, RowCheck
from app.files.times import load_with_times
from app.files.writer import TAG_SEPARATORS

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
# A JSON list, or one as Python or Postgres prints it.
_LISTED = """CASE
    WHEN starts_with(tags, '[') THEN coalesce(
        try_cast(try_cast(tags AS JSON) AS VARCHAR[]), try_cast(tags AS VARCHAR[]))
    WHEN tags LIKE '{%}' THEN try_cast('[' || tags[2:-2] || ']' AS VARCHAR[])
END"""
_NESTED = r'^\[\s*[\[{]|^\{\s*"[^"]*"\s*:'


def check_items(file: Reading) -> None:
    """Checks every row, fills in the summary, and leaves the valid rows in the view `updates`."""
    properties = PropertyCells(file)
    found = ", ".join(f"bool_or(contains(tags, '{separator}'))" for separator in TAG_SEPARATORS)
    used = file.one(f"SELECT {found} FROM cells WHERE {_LISTED} IS NULL")
    separator = TAG_SEPARATORS[used.index(True) if True in used else 0]
    split = f"[trim(tag) FOR tag IN string_split(tags, '{separator}')]"
    bad_tag = f"strlen(tag) > {MAX_ID_BYTES} OR regexp_matches(tag, '{CONTROL_CHARACTERS}')"
    checks = load_with_times(
        file,
        ITEM_DATES,
        {
            "name": "title",
            "about": "description",
            "tag_list": f"[tag FOR tag IN coalesce({_LISTED}, {split}) IF tag <> '']",
            "is_available": "try_cast(available AS BOOLEAN)",
            "is_deleted": "try_cast(deleted AS BOOLEAN)",
            **properties.values,
        },
        [
            _text_check("title", MAX_TITLE_LENGTH),
            _text_check("description", MAX_DESCRIPTION_LENGTH),
            RowCheck(
                "tags",
                f"len(tag_list) > {MAX_TAGS} OR len([tag FOR tag IN tag_list IF {bad_tag}]) > 0 "
                f"OR regexp_matches(tags, '{_NESTED}')",
                f"must be at most {MAX_TAGS} plain tags, each of at most {MAX_ID_BYTES} bytes "
                "with no control characters",
            ),
            *(
                RowCheck(role, f"{role} NOTNULL AND is_{role} IS NULL", "must be true or false")
                for role in ("available", "deleted")
            ),
            *properties.checks,
        ],
    )
    file.settle(checks)
    summary = file.summary
    (summary.items,) = file.one("SELECT count(DISTINCT item) FROM rows WHERE fault IS NULL")
    summary.repeated = summary.received - summary.invalid - summary.items
    columns = ", ".join([*_FIELDS.values(), *properties.values])
    file.db.execute(f"CREATE VIEW updates AS SELECT n, {columns} FROM rows WHERE fault IS NULL")
    for row in file.db.execute(f"FROM updates LIMIT {PREVIEW_ROWS}").fetchall():
        update = _update([row], property_columns(file.options))
        summary.preview.append(
            update | {d: format_time(update[d]) for d in ITEM_DATES if d in update}
        )


def _text_check(role: str, max_length: int) -> RowCheck:
    fails = f"length({role}) > {max_length} OR contains({role}, chr(0))"
    return RowCheck(role, fails, f"must be at most {max_length} characters, with no NUL")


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
    return update
