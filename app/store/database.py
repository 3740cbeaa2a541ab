"""Connections and transactions. On both databases, writers take turns under one lock.

So nothing deadlocks, revisions commit in order, and keys have no gaps. It also avoids a fault of
SQLite before 3.51.3, which can corrupt a file when one connection writes as another checkpoints.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa

from app.data.errors import InvalidInput, Unavailable

LOCK_WAIT_SECONDS = 20
BUSY_MS = 2000
_LOCK_POLL_SECONDS = 0.001
_POSTGRES_LOCK = f"""SELECT
    set_config('lock_timeout', '{LOCK_WAIT_SECONDS}s', true),
    set_config('idle_in_transaction_session_timeout', '15s', true),
    set_config('plan_cache_mode', 'force_custom_plan', true),
    pg_advisory_xact_lock({int.from_bytes(b"predilec")})"""
# These notice a server that vanished without closing its connections.
_POSTGRES_DEFAULTS = {"connect_timeout": "3", "keepalives_idle": "5", "tcp_user_timeout": "10000"}


class Store:
    """A database. The other modules here hold the queries, and take a `Store` to run them on."""

    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self._engine = sa.create_engine(
            self.url, isolation_level="AUTOCOMMIT", hide_parameters=True, max_overflow=25
        )
        self._spare: list[sa.PoolProxiedConnection] = []
        if self.path:
            self._file_lock = filelock.FileLock(
                f"{self.path}-lock", LOCK_WAIT_SECONDS, poll_interval=_LOCK_POLL_SECONDS
            )
        configure = _configure_sqlite if self.path else _configure_postgres
        sa.event.listen(self._engine, "connect", configure)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        """A child process opens connections of its own."""
        return Store, (self.url.render_as_string(hide_password=False),)

    @property
    def name(self) -> str:
        """Says which database this is, without its password."""
        if self.path:
            return f"SQLite {self.path}"
        host = self.url.host or self.url.query.get("host", "localhost")
        return f"Postgres {host}:{self.url.port or 5432}/{self.url.database or ''}"

    @property
    def dialect(self) -> sa.Dialect:
        return self._engine.dialect

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Each statement sees the latest commits."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError) as error:
            raise _unavailable(error.orig) from None
        except self.dialect.loaded_dbapi.OperationalError as error:
            raise _unavailable(error) from None
        except (sa.exc.TimeoutError, filelock.Timeout):
            raise Unavailable("The database is busy. Try again shortly.") from None

    @contextmanager
    def view(self) -> Iterator[sa.Connection]:
        """All statements see the same moment."""
        begin = "BEGIN" if self.path else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self.read() as connection, _transaction(connection, begin):
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """The only write under way anywhere. It is durable when the block ends."""
        with self.read() as connection:
            if self.path:
                with self._file_lock, _transaction(connection, "BEGIN IMMEDIATE"):
                    yield connection
            else:
                with _transaction(connection, f"BEGIN; {_POSTGRES_LOCK}"):
                    yield connection

    def fetch(self, sql: str, parameters: Any) -> list[tuple[Any, ...]]:
        """A read straight from the driver, for requests. The pool would cost more than the read."""
        try:
            spare = self._spare.pop()
        except IndexError:
            spare = None
        try:
            if (connection := spare) is None:
                connection = self._engine.raw_connection()
                connection.detach()
            driver: Any = connection.dbapi_connection
            rows: list[tuple[Any, ...]] = driver.execute(sql, parameters).fetchall()
        except self.dialect.loaded_dbapi.Error as error:
            if spare:  # it may date from before a restart of the database
                spare.invalidate()
                return self.fetch(sql, parameters)
            raise _unavailable(error) from None
        self._spare.append(connection)
        return rows

    def run_alone(self, *pragmas: str) -> list[Any]:
        """Runs SQLite statements that write but cannot be in a transaction, for their values."""
        with self.read() as connection, self._file_lock:
            return [connection.exec_driver_sql(pragma).scalar() for pragma in pragmas]

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()
        self._engine.dispose()


@contextmanager
def _transaction(connection: sa.Connection, begin: str) -> Iterator[None]:
    try:
        connection.exec_driver_sql(begin)
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        with suppress(sa.exc.SQLAlchemyError):  # the failure may have ended it already
            connection.exec_driver_sql("ROLLBACK")
        raise


def _unavailable(cause: BaseException | None) -> Unavailable:
    reason = str(cause).partition("\n")[0].rstrip(".")
    return Unavailable(f"The database failed: {reason}. Check it, then try again.")


def _parse(text: str) -> sa.URL:
    wrong = InvalidInput(
        "PREDILECT_DATABASE_URL must look like sqlite:///predilect.db or "
        "postgresql://user:password@host/database, with an @ in the password written as %40."
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise wrong from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().resolve()))
    if backend in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | dict(url.query))
    raise wrong


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.executescript(
        f"""PRAGMA busy_timeout = {BUSY_MS};
        PRAGMA synchronous = FULL;
        PRAGMA secure_delete = ON;
        PRAGMA journal_size_limit = {64 * 2**20};
        PRAGMA cache_size = -{16 * 2**10};"""
    )


def _configure_postgres(connection: Any, _record: object) -> None:
    """Every query here is meant for an index, also while statistics lag behind a growing table."""
    off = "enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"
    connection.execute("".join(f"SET {name} = off;" for name in off))
    connection.commit()
