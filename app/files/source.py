"""Any supported file as one DuckDB view, `cells`, with a text column for each role.

Beside the roles, `blank` marks rows of bare separators, `broken` those that cannot be split into
cells, and ids and properties also stand as written, as in `raw_user`. Empty cells are NULL.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from duckdb import DuckDBPyConnection

from app.data.errors import InvalidInput
from app.files.columns import ROLES, choose_columns, property_columns
from app.files.delimited import find_layout, tidy, unix_lines
from app.files.options import ReadOptions
from app.files.spool import choose_encoding, starts_with, text_blocks
from app.files.writer import NEEDS_ESCAPE

_HEAD = 60_000
_MAX_KEYS = 1000
_IDS = ("user", "item")
_NESTED = ("list", "struct", "map")  # Parquet's types


@dataclass(frozen=True)
class Source:
    format: str
    names: list[str]
    chosen: dict[str, int]
    encoding: str | None = None
    header_line: int | None = None
    lines: Path | None = None  # the text, where rows are found by line
    separator: str | None = None

    def column(self, place: int) -> str:
        return self.names[place] or f"column {place + 1}"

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


def open_source(db: DuckDBPyConnection, path: Path, options: ReadOptions) -> Source:
    if starts_with(path, b"PAR1"):
        return _parquet(db, path, options)
    encoding = options.encoding or choose_encoding(path)
    blocks = text_blocks(path, encoding)
    first = next(blocks, "")
    if not first.strip():
        raise InvalidInput("The file is empty.")
    head, text = first[:_HEAD], path.with_name("text")
    if re.match(r'\s*(\[\s*[\[\]]|(\[\s*)?\{\s*["}])', head):
        _rewrite(path, text, map(unix_lines, chain([first], blocks)))
        return _json(db, text, head.lstrip(), encoding, options)

    separator, names, chosen, header_line, lines_above = find_layout(head, options)
    tidied = (tidy(block, separator, len(names)) for block in chain([first], blocks))
    # The header's lines stay as empty ones, so that every row keeps its line number.
    start = "\n" * lines_above + next(tidied).split("\n", lines_above)[-1]
    has_quotes = _rewrite(path, text, chain([start], tidied))
    cells = [f"c{place}" for place in range(len(names) + 1)]
    unescape = (
        "CASE WHEN starts_with({0}, '''') AND regexp_matches({0}[2:], {1}) THEN {0}[2:] "
        "ELSE {0} END"
    )
    # No cell is read as NULL, so a value in the one spare column shows a row that is too wide.
    # DuckDB cannot pad short rows in parallel where a quoted cell may span lines.
    _create_view(
        db,
        options,
        f"""read_csv({literal(text)}, auto_detect = false, header = false, quote = '"',
            escape = '"', delim = {literal(separator)}, new_line = '\\n', null_padding = true,
            strict_mode = false, parallel = {not has_quotes}, nullstr = chr(10),
            allow_quoted_nulls = false, columns = {dict.fromkeys(cells, "VARCHAR")})""",
        {r: unescape.format(cells[n], literal("^" + NEEDS_ESCAPE)) for r, n in chosen.items()},
        {role: cells[place] for role, place in chosen.items()},
        broken=f"{cells[-1]} NOTNULL" + (" OR c1 IS NULL" if len(names) > 1 else ""),
        blank=" AND ".join(f"coalesce({cell}, '') = ''" for cell in cells),
    )
    description = f"text separated by {separator!r}"
    return Source(description, names, chosen, encoding, header_line, text, separator)


def _rewrite(old: Path, new: Path, blocks: Iterable[str]) -> bool:
    """Puts UTF-8 text in the place of the spooled bytes, and says whether it holds a quote."""
    has_quotes = False
    with new.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            file.write(block)
            has_quotes |= '"' in block
    old.unlink()
    return has_quotes


def _json(
    db: DuckDBPyConnection, path: Path, head: str, encoding: str, options: ReadOptions
) -> Source:
    by_line = not re.match(r"\[|\{\s*\n", head)
    shape = "'newline_delimited', ignore_errors = true" if by_line else "'auto'"
    objects = f"read_json_objects({literal(path)}, format = {shape})"
    # A key may first appear in the last row.
    keys = f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1 LIMIT {_MAX_KEYS}"
    names = [name for (name,) in db.execute(keys).fetchall()]
    if not names:
        raise InvalidInput("The file has no rows. Each row must be a valid JSON object.")
    chosen = choose_columns(names, options)
    pointers = ["/" + names[n].replace("~", "~0").replace("/", "~1") for n in chosen.values()]
    paths = f"[{', '.join(map(literal, pointers))}]"
    _create_view(
        db,
        options,
        f"""(SELECT *, json_extract_string(json, {paths}) AS texts,
            json_extract(json, {paths})::VARCHAR[] AS raws FROM {objects})""",
        {role: f"texts[{n}]" for n, role in enumerate(chosen, 1)},
        {role: f"raws[{n}]" for n, role in enumerate(chosen, 1)},
        broken="json IS NULL OR NOT starts_with(json, '{')",
    )
    if by_line:
        return Source("JSON Lines", names, chosen, encoding, lines=path)
    return Source("JSON", names, chosen, encoding)


def _parquet(db: DuckDBPyConnection, path: Path, options: ReadOptions) -> Source:
    table = db.read_parquet(str(path))
    chosen = choose_columns(table.columns, options)
    as_json = {role: f"to_json(#{place + 1})::VARCHAR" for role, place in chosen.items()}
    cells = {
        role: as_json[role] if table.types[place].id in _NESTED else f"#{place + 1}::VARCHAR"
        for role, place in chosen.items()
    }
    rows = f"read_parquet({literal(path)})"
    _create_view(db, options, rows, cells, as_json | {r: cells[r] for r in _IDS if r in cells})
    return Source("Parquet", table.columns, chosen)


def _create_view(
    db: DuckDBPyConnection,
    options: ReadOptions,
    rows: str,
    texts: dict[str, str],
    raws: dict[str, str],
    broken: str = "false",
    blank: str = "false",
) -> None:
    properties = [column.role for column in property_columns(options)]
    roles = [*ROLES[options.kind], *properties]
    plain = [f"nullif({texts.get(role, 'NULL')}, '')::VARCHAR AS \"{role}\"" for role in roles]
    raw = [f"{raws[role]} AS raw_{role}" for role in (*_IDS, *properties) if role in raws]
    columns = ", ".join(plain + raw)
    db.execute(
        f"CREATE VIEW cells AS SELECT {blank} AS blank, {broken} AS broken, {columns} FROM {rows}"
    )
