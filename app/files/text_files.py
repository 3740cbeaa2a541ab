"""Opening delimited text and JSON as the view `cells`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from app.data.errors import InvalidInput
from app.files.columns import Table, choose_columns
from app.files.delimited import find_layout, tidy, unix_lines
from app.files.names import EMPTY
from app.files.options import ReadOptions
from app.files.source import SAMPLED_ROWS, Source, create_view, literal
from app.files.spool import choose_encoding, text_blocks
from app.files.writer import NEEDS_ESCAPE

MAX_LINE_LENGTH = 2**20  # of delimited text
ONE_OBJECT_A_ROW = 'Write one JSON object for each row, as pandas does with orient="records".'
_HEAD = 60_000
_MAX_KEYS, _MAX_DEPTH = 1000, 4
_MAX_WRAPPER_KEYS = 3  # such as a count and a next page, beside the rows

_Path = tuple[str, ...]


def open_text(db: DuckDBPyConnection, path: Path, options: ReadOptions) -> Source:
    encoding = options.encoding or choose_encoding(path)
    blocks = text_blocks(path, encoding)
    first = next(blocks, "")
    if not first.strip():
        raise InvalidInput("The file is empty.")
    head, blocks = unix_lines(first[:_HEAD]), chain([first], blocks)
    if re.match(r"\[?\{u?'\w+':", head):
        raise InvalidInput("The file holds Python's dictionaries. Write them with json.dumps.")
    starts_as_json = re.match(r'\s*(\[\s*[\[\]]|(\[\s*)?\{\s*["}])', head)
    if starts_as_json or 2 * len(re.findall(r'(?m)^\{\s*"', head)) >= len(
        re.findall(r"(?m)^.", head)
    ):
        text = _rewrite(path, map(unix_lines, blocks))[0]
        return _json(db, text, head.lstrip(), encoding, options)
    return _delimited(db, path, _with_short_lines(blocks), encoding, options)


def _with_short_lines(blocks: Iterable[str]) -> Iterator[str]:
    lines_above, half = 0, MAX_LINE_LENGTH // 2
    for block in blocks:
        # Splitting every block would be slow, and a long line leaves a whole half without a break.
        if any(block.find("\n", at - half, at) < 0 for at in range(half, len(block), half)):
            for number, line in enumerate(unix_lines(block).split("\n"), lines_above + 1):
                if len(line) >= MAX_LINE_LENGTH:
                    raise InvalidInput(
                        f"Line {number} has over a million characters, which is too long for a "
                        "row. Shorten it, or check that the file has its line breaks."
                    )
        lines_above += block.count("\n") or block.count("\r")
        yield block


def _rewrite(old: Path, blocks: Iterable[str]) -> tuple[Path, bool]:
    """Puts UTF-8 text in the place of the spooled bytes, and says whether it holds a quote."""
    new, has_quotes = old.with_name("text"), False
    with new.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            file.write(block)
            has_quotes |= '"' in block
    old.unlink()
    return new, has_quotes


def _delimited(
    db: DuckDBPyConnection, path: Path, blocks: Iterator[str], encoding: str, options: ReadOptions
) -> Source:
    first = next(blocks)
    separator, table, chosen, header_line, lines_above = find_layout(first[:_HEAD], options)
    width = len(table.names)
    tidied = (tidy(block, separator, width) for block in chain([first], blocks))
    # The header's lines stay as empty ones, so that every row keeps its line number.
    start = "\n" * lines_above + next(tidied).split("\n", lines_above)[-1]
    text, has_quotes = _rewrite(path, chain([start], tidied))
    cells = [f"c{place}" for place in range(width + 1)]
    # No cell is read as NULL, so a value in the one spare column shows a row that is too wide.
    # DuckDB cannot pad short rows in parallel where a quoted cell may span lines.
    create_view(
        db,
        options,
        f"""read_csv({literal(text)}, auto_detect = false, header = false, quote = '"',
            escape = '"', delim = {literal(separator)}, new_line = '\\n', null_padding = true,
            strict_mode = false, parallel = {not has_quotes}, nullstr = chr(10),
            allow_quoted_nulls = false, hive_partitioning = false,
            columns = {dict.fromkeys(cells, "VARCHAR")})""",
        {role: (_text_of(cells[place]), cells[place]) for role, place in chosen.items()},
        broken=f"{cells[-1]} NOTNULL" + (" OR c1 IS NULL" if width > 1 else ""),
        blank=" AND ".join(f"coalesce({cell}, '') = ''" for cell in cells),
    )
    description = f"text separated by {separator!r}"
    return Source(description, table, chosen, encoding, header_line, text, separator)


def _text_of(cell: str) -> str:
    """Our own apostrophe and Excel's `="…"` both keep a cell as text, and come off."""
    return f"""CASE
        WHEN {cell} >= '0' AND {cell} < ':' THEN {cell}
        WHEN {cell} IN ({", ".join(map(literal, EMPTY))}) THEN NULL
        WHEN starts_with({cell}, '''') AND regexp_matches({cell}[2:], {literal("^" + NEEDS_ESCAPE)})
            THEN {cell}[2:]
        WHEN {cell} LIKE '="%"' THEN replace({cell}[3:-2], '""', '"')
        ELSE {cell}
    END"""


def _json(
    db: DuckDBPyConnection, path: Path, head: str, encoding: str, options: ReadOptions
) -> Source:
    by_line = not re.match(r"\[|\{\s*\n", head)
    shape = "'newline_delimited', ignore_errors = true" if by_line else "'auto'"
    objects = f"read_json_objects({literal(path)}, format = {shape}, hive_partitioning = false)"
    # A key may first appear in the last row.
    keys = f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1 LIMIT {_MAX_KEYS}"
    found: dict[_Path, list[Any]] = {(key,): [] for (key,) in db.execute(keys).fetchall()}
    if not found:
        raise InvalidInput(f"The file has no rows. {ONE_OBJECT_A_ROW}")
    rows = db.execute(f"SELECT json FROM {objects} LIMIT {SAMPLED_ROWS}").fetchall()
    for (row,) in rows:
        with suppress(ValueError, RecursionError):  # the row is found to be broken later
            _collect(json.loads(row or "null"), (), found)
    if len(rows) == 1 and _holds_a_table(found):
        raise InvalidInput(f"The file is one object that holds all the rows. {ONE_OBJECT_A_ROW}")
    for column in re.split("[,=]", f"{options.columns},{options.properties}"):
        path_given = tuple(column.strip().split("."))  # the first rows may lack it
        if path_given[:1] in found and (column.strip(),) not in found:
            found.setdefault(path_given, [])

    paths, table = [*found], _table_of(found)
    chosen = choose_columns(table, options)
    pointers = f"[{', '.join(literal(_pointer(paths[place])) for place in chosen.values())}]"
    create_view(
        db,
        options,
        f"""(SELECT *, json_extract_string(json, {pointers}) AS texts,
            json_extract(json, {pointers})::VARCHAR[] AS raws FROM {objects})""",
        {
            role: (f"if(raws[{n}] IN ('NaN', 'nan'), NULL, texts[{n}])", f"raws[{n}]")
            for n, role in enumerate(chosen, 1)
        },
        broken="json IS NULL OR NOT starts_with(json, '{')",
    )
    if by_line:
        return Source("JSON Lines", table, chosen, encoding, lines=path)
    return Source("JSON", table, chosen, encoding)


def _collect(value: Any, path: _Path, found: dict[_Path, list[Any]]) -> None:
    """Notes the value under its path, and the fields within it under theirs."""
    is_empty = value in (None, "") or value != value  # only NaN differs from itself
    if path and not is_empty and (path in found or len(found) < 2 * _MAX_KEYS):
        found.setdefault(path, []).append(value)
    if isinstance(value, dict) and len(path) < _MAX_DEPTH:
        for key, field in value.items():
            _collect(field, (*path, key), found)


def _holds_a_table(found: dict[_Path, list[Any]]) -> bool:
    """Whether a file's only object has nothing but columns, or wraps a list of the real rows."""
    values = {path[0]: cells[0] for path, cells in found.items() if len(path) == 1 and cells}
    columns = [v for v in values.values() if isinstance(v, dict) and "".join(v).isdecimal()]
    lists = [value for value in values.values() if isinstance(value, list)]
    is_wrapper = (
        len(values) <= _MAX_WRAPPER_KEYS
        and any(key in ("data", "rows", "results", "items") for key in values)
        and lists
    )
    return bool(is_wrapper) or len(columns) + len(lists) == len(values) > 0


def _table_of(found: dict[_Path, list[Any]]) -> Table:
    samples = [[v if isinstance(v, str) else json.dumps(v) for v in vs] for vs in found.values()]
    nested = {
        place
        for place, values in enumerate(found.values())
        if 2 * sum(isinstance(value, dict | list) for value in values) > len(values)
    }
    return Table([".".join(path) for path in found], samples, nested)


def _pointer(path: _Path) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
