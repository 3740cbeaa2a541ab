"""Moving many values in one statement, in each database's dialect."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

# Few statements of many rows are faster than `executemany`, and wait less for the GIL.
_SQLITE_ROWS_AT_ONCE = 1024


class _Elements(FunctionElement[Any]):
    inherit_cache = True
    name = "elements"


class Joined(FunctionElement[str]):
    """An aggregate: a column's integers as text, with commas between."""

    inherit_cache = True
    type = sa.Text()


class Now(FunctionElement[int]):
    """The database's clock in Unix milliseconds, so that replicas need not agree on the time."""

    inherit_cache = True
    type = sa.BigInteger()


@compiles(_Elements)
def _elements(element: _Elements, compiler: SQLCompiler, **options: Any) -> str:
    array = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"json_each({array})"
    return f"json_array_elements_text(CAST({array} AS json))"


@compiles(Joined)
def _joined(element: Joined, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"group_concat({column})"
    return f"string_agg(CAST({column} AS text), ',')"


@compiles(Now)
def _now(_element: Now, compiler: SQLCompiler, **_options: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
    return "CAST(EXTRACT(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"


def each(kind: type[sa.types.TypeEngine[Any]], values: Any = None) -> sa.Cast[Any]:
    """A column of the values, or else of the parameter `each`, which `pack` makes from a list."""
    array = sa.bindparam("each", type_=sa.Text) if values is None else sa.literal(_json(values))
    return sa.cast(_Elements(array).table_valued("value").c.value, kind)


def constant(number: int) -> sa.ColumnClause[int]:
    """Spelled out in the SQL, since a statement that runs on the driver has no default values."""
    return sa.literal_column(str(number), sa.Integer)


def pack(values: Any) -> dict[str, str]:
    return {"each": _json(values)}


def driver_of(connection: sa.Connection) -> Any:
    """SQLAlchemy takes longer over a small statement than the database does."""
    return connection.connection.driver_connection


def run_on_driver(
    connection: sa.Connection, statement: sa.ClauseElement, parameters: Mapping[str, Any]
) -> Any:
    """Gives a cursor of the driver's own values. The statement must be a constant."""
    return driver_of(connection).execute(sql_of(statement, connection.dialect), parameters)


@cache
def sql_of(statement: sa.ClauseElement, dialect: sa.Dialect) -> str:
    """With parameters by name."""
    if dialect.name == "sqlite":
        dialect = sqlite.dialect(paramstyle="named")
    return str(statement.compile(dialect=dialect))


def append(connection: sa.Connection, table: sa.Table, *columns: Sequence[Any]) -> None:
    """Inserts rows that are known to be new. `columns` are all of the table's, in its order."""
    if connection.dialect.name == "sqlite":
        _insert_values(connection, table, columns, "")
    elif columns[0]:
        driver = driver_of(connection)
        with driver.cursor().copy(f"COPY {table.name} ({_names(table.c)}) FROM STDIN") as copy:
            for row in zip(*columns, strict=True):
                copy.write_row(row)


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    *columns: Sequence[Any],
    adding: tuple[str, ...] = (),
    replace: bool = True,
) -> None:
    """Inserts rows with distinct keys, or replaces them. Columns in `adding` are summed.

    Without `replace`, a row that is there stays as it is, and keys may repeat.
    """
    conflict = _on_conflict(table, adding, replace)
    if connection.dialect.name == "sqlite":
        _insert_values(connection, table, columns, conflict)
    elif columns[0]:
        names = _names(table.c)
        casts = ", ".join(f"{c.name}::{c.type.compile(connection.dialect)}" for c in table.c)
        arrays = ", ".join(["json_array_elements_text(%s::json)"] * len(columns))
        driver_of(connection).execute(
            f"INSERT INTO {table.name} ({names}) "
            f"SELECT {casts} FROM ROWS FROM ({arrays}) AS incoming ({names}) {conflict}",
            tuple(map(_json, columns)),
        )


@cache
def _on_conflict(table: sa.Table, adding: tuple[str, ...], replace: bool) -> str:
    changes = ", ".join(
        f"{c.name} = excluded.{c.name}" + (f" + {table.name}.{c.name}" if c.name in adding else "")
        for c in table.c
        if not c.primary_key
    )
    action = f"UPDATE SET {changes}" if replace else "NOTHING"
    return f"ON CONFLICT ({_names(table.primary_key)}) DO {action}"


def read_blobs(connection: sa.Connection, table: sa.Table, keys: list[int]) -> list[Any]:
    """Rows of a table of a key and its `data`. Postgres is told not to spell the bytes in hex."""
    driver = driver_of(connection)
    select = f"SELECT key, data FROM {table.name} WHERE key"
    if connection.dialect.name == "sqlite":
        return list(driver.execute(f"{select} IN (SELECT value FROM json_each(?))", [_json(keys)]))
    return list(driver.execute(f"{select} = ANY(%b::integer[])", [keys], binary=True).fetchall())


def upsert_blobs(
    connection: sa.Connection, table: sa.Table, keys: list[int], blobs: list[bytes]
) -> None:
    """`upsert` for a table of a key and its `data`, which JSON cannot carry."""
    conflict = "ON CONFLICT (key) DO UPDATE SET data = excluded.data"
    if connection.dialect.name == "sqlite":
        _insert_values(connection, table, (keys, blobs), conflict)
    elif keys:
        rows = "SELECT * FROM unnest(%b::integer[], %b::bytea[])"
        driver_of(connection).execute(f"INSERT INTO {table.name} {rows} {conflict}", (keys, blobs))


def _insert_values(
    connection: sa.Connection, table: sa.Table, columns: Sequence[Sequence[Any]], conflict: str
) -> None:
    insert = f"INSERT INTO {table.name} ({_names(table.c)}) VALUES"
    marks = f"({','.join('?' * len(columns))})"
    for start in range(0, len(columns[0]), _SQLITE_ROWS_AT_ONCE):
        part = [column[start : start + _SQLITE_ROWS_AT_ONCE] for column in columns]
        sql = f"{insert} {','.join([marks] * len(part[0]))} {conflict}"
        driver_of(connection).execute(sql, tuple(chain.from_iterable(zip(*part, strict=True))))


def _names(columns: Any) -> str:
    return ", ".join(column.name for column in columns)


def _json(values: Any) -> str:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()
