"""What every kind of file goes through: open it, check every row, and say what is wrong."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb

from app.data.errors import Fix, InvalidInput, Problem
from app.data.fields import CONTROL_CHARACTERS, MAX_ID_BYTES
from app.files.advice import Advice, advise, refusal
from app.files.columns import another_column
from app.files.options import MAX_INVALID_ROWS_LISTED, InvalidRow, ReadOptions, Summary
from app.files.parquet import SIGNATURE, link_parts, open_parquet
from app.files.roles import ROLES, base_of, columns_fix, playing, required_roles
from app.files.source import Source, literal
from app.files.spool import spool, starts_with
from app.files.text_files import ONE_OBJECT_A_ROW, open_text
from app.files.writer import SCIENTIFIC, WHOLE_FLOAT

# Past the limit, DuckDB works on disk. Each thread needs a share of it.
_DUCKDB = {"memory_limit": "650MB", "threads": "2", "autoinstall_known_extensions": "false"}
_UNREADABLE = (
    UnicodeError,
    duckdb.InvalidInputException,
    duckdb.ConversionException,
    duckdb.IOException,
)
# Each option that suits only one kind of file.
_KINDS_OF_OPTIONS = {
    "event_type": "events",
    "event_names": "events",
    "unrated": "ratings",
    "properties": "items",
    "statuses": "items",
}
_WITHDRAWING = ("available", "hidden", "deleted")

# SQL over the view `cells`, by each value's name. `dropped` marks rows that an option leaves out.
Values = dict[str, str]


class RowCheck(NamedTuple):
    """`advise(fault)` may know a better way on than to skip the rows that failed."""

    role: str | None
    fails: str  # SQL over the view `cells`
    message: str
    advise: Callable[[int], Advice | None] = lambda _: None


@dataclass(frozen=True)
class Reading:
    """An open file. `load` fills `rows`: `n` counts them, and `fault` is the check one failed."""

    db: duckdb.DuckDBPyConnection
    source: Source
    options: ReadOptions
    summary: Summary

    def one(self, query: str) -> tuple[Any, ...]:
        return self.db.execute(query).fetchall()[0]

    def commonest_cells(self, fault: int, limit: int) -> dict[str, int]:
        """Of the rows with this fault, and how many have each."""
        query = (
            f"SELECT cell, count(*) FROM rows WHERE fault = {fault} GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        return dict(self.db.execute(f"{query} LIMIT {limit}").fetchall())

    def define(self, name: str, read: Callable[[str], object], type: str) -> None:
        """Makes `name(cell)` a function in SQL, which is NULL where `read` raises a ValueError."""

        @lru_cache(1024)
        def value(cell: str | None) -> object:
            with suppress(ValueError):
                return None if cell is None else read(cell)
            return None

        options: dict[str, Any] = {"null_handling": "special"}
        self.db.create_function(name, value, ["TEXT"], type, **options)

    def load(self, values: Values, checks: Sequence[RowCheck]) -> list[RowCheck]:
        """`checks` can use the columns in `values`. Gives all checks, in the order of `fault`."""
        ids = [role for role in ("user", "item") if role in self.source.chosen]
        checks = [*self._row_checks(), *(c for r in ids for c in self._id_checks(r)), *checks]
        # An event that is none of ours often has no item either, so its name is the cause.
        checks.sort(key=lambda check: check.role not in (None, "type"))
        faults = " ".join(f"WHEN {check.fails} THEN {n}" for n, check in enumerate(checks))
        cells = " ".join(f'WHEN {n} THEN "{c.role}"' for n, c in enumerate(checks) if c.role)
        values = {"dropped": "false"} | values
        for role in ids:
            is_float = f"regexp_full_match(raw_{role}, '{WHOLE_FLOAT}')"
            values[f"{role}_float"] = f"if(ends_with(raw_{role}, '0'), {is_float}, false)"
        parsed = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
        self.db.execute(f"""
            CREATE OR REPLACE TABLE loaded AS
            SELECT blank, {", ".join([*ids, *values])}, fault, CASE fault {cells} END AS cell
            FROM (SELECT *, (CASE {faults} END)::SMALLINT AS fault
                FROM (SELECT *, {parsed} FROM cells))""")
        self.summary.received, self.summary.dropped = self.one(
            "SELECT count(*), count(*) FILTER (dropped) FROM loaded WHERE NOT blank"
        )
        if not self.summary.received:
            raise InvalidInput("The file has no rows.")
        self._create_rows([] if self.options.keep_ids else ids)
        return checks

    def _create_rows(self, ids: Sequence[str]) -> None:
        """A whole column of ids like `501.0` went through floats, and means `501`."""
        kept = "FROM loaded WHERE NOT blank AND dropped IS NOT TRUE"
        mended = [
            f"regexp_extract({role}, '^[0-9]*') AS {role}"
            for role in ids
            if self.one(f"SELECT bool_and({role}_float) {kept} AND fault IS NULL")[0]
        ]
        columns = f"* REPLACE ({', '.join(mended)})" if mended else "*"
        self.db.execute(f"CREATE OR REPLACE VIEW rows AS SELECT rowid + 1 AS n, {columns} {kept}")

    def _row_checks(self) -> Iterator[RowCheck]:
        if self.source.separator is None:
            yield RowCheck(None, "broken", "is not JSON, or not an object")
        else:
            width = len(self.source.table.names)
            cause = f"does not have {width} cells, or has a quote that never closes"
            yield RowCheck(None, "broken", f"{cause}; quote cells that hold the separator")
        if self.source.header_line:
            names = {r: literal(name) for r, name in self.summary.columns.items()}
            same = " AND ".join(f"ltrim(\"{r}\", '\ufeff') = {n}" for r, n in names.items())
            first, name = next(iter(names.items()))
            yield RowCheck(None, f"ends_with({first}, {name}) AND {same}", "repeats the header")

    def _id_checks(self, role: str) -> Iterator[RowCheck]:
        yield RowCheck(role, f"{role} IS NULL", "must hold an id")
        yield RowCheck(
            role,
            f"strlen({role}) > {MAX_ID_BYTES} OR {role} IN ('.', '..') "
            f"OR regexp_matches({role}, '{CONTROL_CHARACTERS}')",
            f"must be at most {MAX_ID_BYTES} bytes, with no control characters, and not . or ..",
        )
        if self.source.format.startswith("JSON"):
            fails = f"NOT regexp_matches(raw_{role}, '^[\"0-9-]')"
            yield RowCheck(role, fails, "must be a string or an integer")
        if not self.options.keep_ids:
            text = "Rounding can merge ids, so save the column as text. If they are real, add {}."
            yield RowCheck(
                role,
                f"contains(raw_{role}, '+') AND regexp_full_match(raw_{role}, '{SCIENTIFIC}')",
                "looks rounded by a spreadsheet",
                lambda _: advise(text, Fix("keep_ids", ["true"])),
            )

    def settle(self, checks: Sequence[RowCheck]) -> None:
        """Lists the invalid rows, and refuses the file for them unless they may be skipped."""
        summary = self.summary
        query = "SELECT fault, count(*) FROM rows WHERE fault NOTNULL GROUP BY 1 ORDER BY 2 DESC, 1"
        counts = dict(self.db.execute(query).fetchall())
        summary.invalid = sum(counts.values())
        summary.problems = list(self._problems(checks))
        if not summary.invalid or (self.options.skip_invalid and summary.valid):
            return
        advice = [one for fault in counts if (one := checks[fault].advise(fault))]
        commonest, count = next(iter(counts.items()))
        first = summary.problems[0]
        raise refusal(
            f"Invalid rows: {summary.invalid:,} of {summary.received:,}, "
            f"the first in {first.location}: {first.message}.",
            *(advice or self._general_advice(checks[commonest].role, count)),
            problems=[Problem(row.location, row.message) for row in summary.problems],
        )

    def _problems(self, checks: Sequence[RowCheck]) -> Iterator[InvalidRow]:
        query = "SELECT n, fault, cell[:60] FROM rows WHERE fault NOTNULL ORDER BY n LIMIT ?"
        faulty = self.db.execute(query, [MAX_INVALID_ROWS_LISTED]).fetchall()
        places, columns = self.source.locate({n for n, _, _ in faulty}), self.summary.columns
        for n, fault, cell in faulty:
            role, message = checks[fault].role, checks[fault].message
            if role in columns:
                shown = "the empty cell" if cell is None else repr(cell)
                yield InvalidRow(f"{places[n]}, {columns[role]}", f"{shown} {message}")
            else:
                yield InvalidRow(places[n], message)

    def _general_advice(self, role: str | None, count: int) -> Iterator[Advice]:
        """For `count` rows that fail in this role. A detail is no reason to skip most rows."""
        table, chosen, options = self.source.table, self.source.chosen, self.options
        base = base_of(role or "")
        is_optional = role in chosen and base not in (*required_roles(options), "property")
        is_most = 2 * count > self.summary.received
        # A skipped item would stay on offer, whatever its flag says.
        if self.summary.valid and base not in _WITHDRAWING and not (is_optional and is_most):
            yield advise("Fix them, or take the other rows with {}.", Fix("skip_invalid", ["true"]))
        if is_most and base in ("time", *required_roles(options)):
            yield from another_column(table, base, chosen.values(), options)
        if role and is_optional:
            yield self.leave_out(role)

    def leave_out(self, role: str) -> Advice:
        """Other columns of the same role stay."""
        base, chosen, table = base_of(role), self.source.chosen, self.source.table
        others = {r: table.reference(chosen[r]) for r in playing(base, chosen) if r != role}
        warning = ", so that it withdraws no item," if base in _WITHDRAWING else ""
        fix = columns_fix(self.options, others or {base: ""})
        return advise(f"To leave that column out{warning} use {{}}.", fix)


@contextmanager
def reading(
    path: Path, options: ReadOptions, max_bytes: float = math.inf, scratch: str | None = None
) -> Iterator[Reading]:
    """Works in a temporary folder, which goes inside `scratch` if that is given."""
    for option, kind in _KINDS_OF_OPTIONS.items():
        if getattr(options, option) is not None and options.kind != kind:
            cause = f"--{option.replace('_', '-')} is for {kind}."
            raise refusal(cause, advise("Leave it out, or use {}.", Fix("kind", [kind])))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="predilect-", dir=scratch)))
        db = duckdb.connect(config={**_DUCKDB, "temp_directory": str(folder / "spill")})
        stack.enter_context(db)
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            source = _open(db, path, folder, options, max_bytes)
            columns = {role: source.table.label(place) for role, place in source.chosen.items()}
            if not any(source.table.names):  # advice about `--columns` must then name them all
                numbers = {
                    role: str(n + 1)
                    for role, n in source.chosen.items()
                    if base_of(role) in ROLES[options.kind]
                }
                options = replace(options, columns=columns_fix(options, numbers).choices[0])
            about = source.format, source.encoding, source.header_line, columns
            yield Reading(
                db, source, options, Summary(options.kind, *about, source.ignored_columns())
            )
        except _UNREADABLE as error:
            raise InvalidInput(_in_plain_words(str(error).replace(str(folder), ""))) from None


def _open(
    db: duckdb.DuckDBPyConnection, path: Path, folder: Path, options: ReadOptions, max_bytes: float
) -> Source:
    try:
        if path.is_dir():
            return open_parquet(db, link_parts(path, folder), options)
        spooled = spool(path, folder, max_bytes)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if starts_with(spooled, SIGNATURE):
        return open_parquet(db, {spooled: {}}, options)
    return open_text(db, spooled, options)


def _in_plain_words(error: str) -> str:
    if "maximum_object_size" in error:
        return (
            f"An object of the file has over 16 MB, which is too long for a row. {ONE_OBJECT_A_ROW}"
        )
    if "Maximum line size" in error:
        return "A row of the file has over 2 MB, which is too long. Shorten it."
    return f"The file cannot be read. {error.splitlines()[0]}"
