"""Any supported file as one DuckDB view, `cells`, with a text column for each role.

Empty cells are NULL. Beside each role stands its cell as written, such as `raw_user`, which in JSON
and Parquet is JSON. `blank` marks rows of bare separators, and `broken` those that cannot be split.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from app.files.columns import Table
from app.files.options import ReadOptions
from app.files.roles import ROLES

SAMPLED_ROWS = 100


@dataclass(frozen=True)
class Source:
    format: str
    table: Table
    chosen: dict[str, int]
    encoding: str | None = None
    header_line: int | None = None
    lines: Path | None = None  # the text, where rows are found by line
    separator: str | None = None

    def ignored_columns(self) -> list[str]:
        """An object counts as one column, which is used if any of its fields is."""
        table, used = self.table, [f"{self.table.names[n]}." for n in self.chosen.values()]
        return [
            table.label(place)
            for place, name in enumerate(table.names)
            if place not in (*self.chosen.values(), *table.fields)
            and not (place in table.nested and any(path.startswith(f"{name}.") for path in used))
        ]

    def locate(self, rows: Collection[int]) -> dict[int, str]:
        if self.lines is None:
            return {row: f"row {row}" for row in rows}
        numbered = zip(range(1, max(rows, default=0) + 1), self._row_lines(), strict=False)
        return {row: f"line {line}" for row, line in numbered if row in rows}

    def _row_lines(self) -> Iterator[int]:
        """DuckDB counts neither empty lines nor the further lines of a quoted cell."""
        assert self.lines
        in_quotes = False
        with self.lines.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not in_quotes and line.strip(b"\n" if self.separator else None):
                    yield number
                in_quotes ^= bool(self.separator and line.count(b'"') % 2)


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def create_view(
    db: DuckDBPyConnection,
    options: ReadOptions,
    rows: str,
    cells: dict[str, tuple[str, str]],
    broken: str = "false",
    blank: str = "false",
) -> None:
    """`cells` has SQL for each chosen role: for its text, and for what was written."""
    cells = dict.fromkeys(ROLES[options.kind], ("NULL", "NULL")) | cells
    columns = ", ".join(
        f"nullif({text}, '')::VARCHAR AS \"{role}\", ({raw})::VARCHAR AS raw_{role}"
        for role, (text, raw) in cells.items()
    )
    db.execute(
        f"CREATE VIEW cells AS SELECT {blank} AS blank, {broken} AS broken, {columns} FROM {rows}"
    )
