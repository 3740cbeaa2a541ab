"""The steps that every kind of file goes through: spool it, find its columns, check every row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb

from app.data.errors import InvalidInput, Problem
from app.data.fields import CONTROL_CHARACTERS, MAX_ID_BYTES
from app.files.options import MAX_INVALID_ROWS_LISTED, InvalidRow, ReadOptions, Summary
from app.files.source import Source, literal, open_source
from app.files.spool import spool
from app.files.writer import SCIENTIFIC, WHOLE_FLOAT

# Past the limit, DuckDB works on disk. Each thread needs a share of it.
_DUCKDB = {"memory_limit": "650MB", "threads": "2", "autoinstall_known_extensions": "false"}
_UNREADABLE = (
    UnicodeError,
    duckdb.InvalidInputException,
    duckdb.ConversionException,
    duckdb.IOException,
)


class RowCheck(NamedTuple):
    role: str | None
    fails: str  # SQL over the view `cells`
    message: str


@dataclass(frozen=True)
class Reading:
    """An open file. `load` fills `rows`: `n` counts them, and `fault` is the check one failed."""

    db: duckdb.DuckDBPyConnection
    source: Source
    options: ReadOptions
    summary: Summary

    def one(self, query: str) -> tuple[Any, ...]:
        return self.db.execute(query).fetchall()[0]

    def load(self, values: Mapping[str, str], checks: Sequence[RowCheck]) -> list[RowCheck]:
        """`checks` can use the columns in `values`. Gives all checks, in the order of `fault`."""
        ids = [role for role in ("user", "item") if role in self.source.chosen]
        checks = [*self._row_checks(), *(c for r in ids for c in self._id_checks(r)), *checks]
        faults = " ".join(f"WHEN {check.fails} THEN {n}" for n, check in enumerate(checks))
        cells = " ".join(f'WHEN {n} THEN "{c.role}"' for n, c in enumerate(checks) if c.role)
        parsed = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
        floats = [
            f"if(ends_with(raw_{r}, '0'), regexp_full_match(raw_{r}, '{WHOLE_FLOAT}'), false)"
            f" AS {r}_float"
            for r in ids
        ]
        self.db.execute(f"""
            CREATE OR REPLACE TABLE loaded AS
            SELECT blank, {", ".join([*ids, *floats, *values])},
                fault, CASE fault {cells} END AS cell
            FROM (SELECT *, (CASE {faults} END)::SMALLINT AS fault
                FROM (SELECT *, {parsed} FROM cells));
            CREATE OR REPLACE VIEW rows AS SELECT rowid + 1 AS n, * FROM loaded WHERE NOT blank""")
        (self.summary.received,) = self.one("SELECT count(*) FROM rows")
        if not self.summary.received:
            raise InvalidInput("The file has no rows.")
        for role in [] if self.options.keep_ids else ids:
            if self.one(f"SELECT bool_and({role}_float) FROM rows WHERE fault IS NULL")[0]:
                raise InvalidInput(
                    f"Every id in {self.summary.columns[role]!r} ends in .0, as if it had been "
                    "read as a number. Save the column as text, or add --keep-ids."
                )
        return checks

    def _row_checks(self) -> Iterator[RowCheck]:
        if self.source.separator is None:
            yield RowCheck(None, "broken", "is not a valid JSON object")
        else:
            cause = (
                f"does not have {len(self.source.names)} cells, or has a quote that never closes"
            )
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
            yield RowCheck(
                role,
                f"contains(raw_{role}, '+') AND regexp_full_match(raw_{role}, '{SCIENTIFIC}')",
                "looks rounded by a spreadsheet; save the column as text, or add --keep-ids",
            )

    def settle(self, checks: Sequence[RowCheck], advice: str = "") -> None:
        """Lists the invalid rows, and refuses the file for them unless they may be skipped."""
        summary = self.summary
        (summary.invalid,) = self.one("SELECT count(fault) FROM rows")
        query = "SELECT n, fault, cell[:60] FROM rows WHERE fault NOTNULL ORDER BY n LIMIT ?"
        faulty = self.db.execute(query, [MAX_INVALID_ROWS_LISTED]).fetchall()
        places = self.source.locate({n for n, _, _ in faulty})
        for n, fault, cell in faulty:
            role, _, message = checks[fault]
            if role in summary.columns:
                shown = "the empty cell" if cell is None else repr(cell)
                problem = InvalidRow(f"{places[n]}, {summary.columns[role]}", f"{shown} {message}")
            else:
                problem = InvalidRow(places[n], message)
            summary.problems.append(problem)
        if summary.invalid == summary.received:
            advice += "Fix the file, or check how it is read: --columns picks other columns."
        elif summary.invalid and not self.options.skip_invalid:
            advice += "Fix those rows, or take the other rows with --skip-invalid."
        else:
            return
        raise InvalidInput(
            f"Invalid rows: {summary.invalid:,} of {summary.received:,}. {advice}",
            [Problem(row.location, row.message) for row in summary.problems],
        )


@contextmanager
def reading(
    path: Path, options: ReadOptions, max_bytes: float = math.inf, scratch: str | None = None
) -> Iterator[Reading]:
    """Works in a temporary folder, which goes inside `scratch` if that is given."""
    if options.event_type and options.kind != "events":
        raise InvalidInput("--event-type is for events. Add --kind events.")
    if options.properties and options.kind != "items":
        raise InvalidInput("--properties is for items. Add --kind items.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="predilect-", dir=scratch)))
        try:
            spooled = spool(path, folder, max_bytes)
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
        db = duckdb.connect(config={**_DUCKDB, "temp_directory": str(folder / "spill")})
        stack.enter_context(db)
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            source = open_source(db, spooled, options)
            columns = {role: source.column(place) for role, place in source.chosen.items()}
            others = [n for n in range(len(source.names)) if n not in source.chosen.values()]
            about = source.format, source.encoding, source.header_line, columns
            summary = Summary(options.kind, *about, [source.column(n) for n in others])
            yield Reading(db, source, options, summary)
        except _UNREADABLE as error:
            cause = str(error).splitlines()[0].replace(str(folder), "")
            raise InvalidInput(f"The file cannot be read. {cause}") from None
