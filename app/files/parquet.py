"""Opening a Parquet file, or a folder of its parts, as the view `cells`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from duckdb import DuckDBPyConnection

from app.data.errors import InvalidInput
from app.files.columns import Table, choose_columns
from app.files.names import EMPTY
from app.files.options import ReadOptions
from app.files.source import SAMPLED_ROWS, Source, create_view, literal
from app.files.spool import starts_with

SIGNATURE = b"PAR1"
_EXACT_UP_TO = {"float": 2**24, "double": 2**53}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Partition = dict[str, str]  # the columns that a part's path gives, such as `type=view/`


class _Column(NamedTuple):
    name: str
    text: str  # SQL, as is the next
    json: str
    is_nested: bool = False


def link_parts(folder: Path, scratch: Path) -> dict[Path, Partition]:
    """Under plain names, which DuckDB takes for no pattern. Writers mark other files with _ or ."""
    if (folder / "_delta_log").exists():
        raise InvalidInput("A Delta table keeps deleted rows in its parts. Export it as Parquet.")
    parts: dict[Path, Partition] = {}
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        is_part = path.is_file() and not any(step.startswith(("_", ".")) for step in steps)
        if is_part and (path.suffix == ".parquet" or starts_with(path, SIGNATURE)):
            link = scratch / f"part-{len(parts)}"
            link.symlink_to(path.resolve())
            pairs = (unquote(step).partition("=") for step in steps[:-1])
            parts[link] = {
                name: value for name, _, value in pairs if value not in ("", _NO_PARTITION, *EMPTY)
            }
    if not parts:
        raise InvalidInput(f"The folder {folder} holds no Parquet files. Import a file in it.")
    return parts


def open_parquet(
    db: DuckDBPyConnection, parts: dict[Path, Partition], options: ReadOptions
) -> Source:
    paths = ", ".join(map(literal, parts))
    rows = f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
    stored = db.sql(f"FROM {rows}")
    columns = [
        column
        for name, type in zip(stored.columns, stored.types, strict=True)
        for column in _columns_in(name, '"' + name.replace('"', '""') + '"', type)
    ]
    for name in dict.fromkeys(name for partition in parts.values() for name in partition):
        if name not in stored.columns:
            values = ", ".join(literal(partition.get(name, "")) for partition in parts.values())
            value = f"[{values}][file_index::INTEGER + 1]"
            columns.append(_Column(name, value, f"to_json({value})"))

    texts = ", ".join(f"left({column.text}, 5000)" for column in columns)
    first_rows = db.execute(f"SELECT {texts} FROM {rows} LIMIT {SAMPLED_ROWS}").fetchall()
    table = Table(
        [column.name for column in columns],
        [[row[place] for row in first_rows if row[place]] for place in range(len(columns))],
        {place for place, column in enumerate(columns) if column.is_nested},
    )
    chosen = choose_columns(table, options)
    cells = {role: (columns[place].text, columns[place].json) for role, place in chosen.items()}
    create_view(db, options, rows, cells)
    return Source("Parquet", table, chosen)


def _columns_in(name: str, value: str, type: Any) -> Iterator[_Column]:
    """The column, and those of a struct's fields."""
    if str(type) == "BLOB[]":
        value = f"[try(decode(text)) FOR text IN {value}]"
    if type.id in ("struct", "list", "map"):
        json = f"to_json({value})::VARCHAR"
        yield _Column(name, json, json, is_nested=True)
        for field, field_type in type.children if type.id == "struct" else ():
            yield from _columns_in(f"{name}.{field}", f"({value})[{literal(field)}]", field_type)
        return
    value = f"try(decode({value}))" if type.id == "blob" else value
    text = f"{value}::VARCHAR"
    if type.id in ("blob", "varchar", "float", "double"):
        text = f"if({text} IN ({', '.join(map(literal, EMPTY))}), NULL, {text})"
    if type.id in _EXACT_UP_TO:
        # As JSON, a float of 32 bits would show digits that it does not have. One past the whole
        # numbers that it can hold is written as rounded, so that it passes for no id.
        is_rounded = f"isfinite({value}) AND abs({value}) > {_EXACT_UP_TO[type.id]}"
        yield _Column(name, text, f"if({is_rounded}, printf('%.16e', {value}), {text})")
    else:
        yield _Column(name, text, f"to_json({value})")
