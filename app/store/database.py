"""Connections and transactions. On both databases, writers take turns under one lock.

So nothing deadlocks, revisions commit in order, and keys have no gaps. It also avoids a fault of
SQLite before 3.51.3, which can corrupt a file when one connection writes as another checkpoints.

Nothing here relies on the state of a Postgres session, such as settings or prepared statements:
a pooler like PgBouncer may give each transaction to another session, and share it with others.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa

from app.data.errors import InvalidInput, Unavailable
from app.store.bulk import driver_of
from app.store.sqlite_file import SqliteFile

LOCK_WAIT_SECONDS = 20

# Postgres cannot tell how few rows a JSON parameter names, and would scan whole tables for them.
_USE_INDEXES = """
    SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
"""
_POSTGRES_BEGIN_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_USE_INDEXES}"
# At a stricter isolation level, a writer would not see the commits that it has waited for.
_POSTGRES_BEGIN_WRITE = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED; {_USE_INDEXES}
    SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';
    SET LOCAL idle_in_transaction_session_timeout = '15s';
    SELECT pg_advisory_xact_lock({int.from_bytes(b"predilec")})
"""
# These notice a server that vanished without closing its connections.
_POSTGRES_DEFAULTS = {"connect_timeout": "3", "keepalives_idle": "5", "tcp_user_timeout": "10000"}
_UNTRANSLATABLE_CHARACTER = "22P05"  # an SQLSTATE

NEEDS_UTF8 = "Make a database with `createdb -E UTF8 -T template0`, and use that."


class Store:
    """A database. The other modules here hold the queries, and take a `Store` to run them on."""

    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.file: SqliteFile | None = None
        options: dict[str, Any]
        if self.url.drivername == "sqlite":
            self.file = SqliteFile(Path(self.url.database or ""), LOCK_WAIT_SECONDS)
            options = {"creator": self.file.connect}
        else:
            driver_options = {"prepare_threshold": None, "client_encoding": "utf8"}
            options = {"connect_args": driver_options, "pool_pre_ping": True}
        self._engine = sa.create_engine(
            self.url, isolation_level="AUTOCOMMIT", hide_parameters=True, max_overflow=25, **options
        )
        if not self.file:
            sa.event.listen(self._engine, "connect", _note_if_read_only)
            sa.event.listen(self._engine, "checkin", _drop_if_read_only)
        self._fetch_connections: list[sa.PoolProxiedConnection] = []

    def __reduce__(self) -> tuple[Callable[[str], Store], tuple[str]]:
        """A child process opens connections of its own."""
        return connect, (self.url.render_as_string(hide_password=False),)

    @property
    def name(self) -> str:
        """Says which database this is, without its password."""
        if self.file:
            return f"SQLite {self.file.path}"
        host = self.url.host or self.url.query.get("host", "localhost")
        return f"Postgres {host}:{self.url.port or 5432}/{self.url.database or ''}"

    @property
    def dialect(self) -> sa.Dialect:
        return self._engine.dialect

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Each statement sees the latest commits."""
        driver = self.dialect.loaded_dbapi
        try:
            self._check_file()
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            if isinstance(
                cause, (driver.OperationalError, driver.InterfaceError, driver.InternalError)
            ):
                raise _unavailable(cause) from None
            if getattr(cause, "sqlstate", None) == _UNTRANSLATABLE_CHARACTER:
                raise InvalidInput(
                    f"The database's encoding lacks a character. {NEEDS_UTF8}"
                ) from None
            raise
        except sa.exc.TimeoutError, filelock.Timeout:
            raise Unavailable("The database is busy. Try again shortly.") from None

    @contextmanager
    def consistent_read(self) -> Iterator[sa.Connection]:
        """All statements see the same moment."""
        begin = "BEGIN" if self.file else _POSTGRES_BEGIN_READ
        with self.read() as connection, _transaction(connection, begin):
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """The only write under way anywhere. It is durable when the block ends."""
        if self.file is None:
            with self.read() as connection, _transaction(connection, _POSTGRES_BEGIN_WRITE):
                yield connection
            return
        inode = self.file.inodes().database
        with (
            self.read() as connection,
            self.file.write_lock,
            _transaction(connection, "BEGIN IMMEDIATE"),
        ):
            yield connection
        if self.file.inodes().database != inode:
            raise Unavailable("The database file was deleted or replaced. Send the write again.")

    def fetch(self, sql: str, parameters: Any) -> list[tuple[Any, ...]]:
        """A read straight from the driver, for requests. The pool would cost more than the read."""
        self._check_file()
        idle = self._fetch_connections
        try:
            reused = idle.pop()
        except IndexError:
            reused = None
        try:
            if (connection := reused) is None:
                connection = self._engine.raw_connection()
                connection.detach()
            rows = self._fetch_on(connection.dbapi_connection, sql, parameters)
        except self.dialect.loaded_dbapi.Error as error:
            if reused:  # it may date from before a restart of the database
                reused.invalidate()
                return self.fetch(sql, parameters)
            raise _unavailable(error) from None
        idle.append(connection)
        return rows

    def watch_file(self) -> None:
        """From now on, notices if the SQLite file is deleted or replaced."""
        if self.file:
            with self.read():  # for its translation of errors
                self.file.watch()

    def may_be_in_use(self) -> bool:
        """By another process. Ask before connecting: SQLite has a log only while it is open."""
        return self.file is None or self.file.inodes().log is not None

    def is_read_only(self) -> bool:
        """As a standby is, or a primary whose disk quota has run out."""
        if self.file:
            return False
        with self.read() as connection:
            read_only = _is_read_only(driver_of(connection))
        if read_only:  # these may lead to a standby too, and stay there once the primary is back
            self._drop_fetch_connections()
        return read_only

    def close(self) -> None:
        self._drop_connections()
        if self.file:
            self.file.close()

    def _fetch_on(self, driver: Any, sql: str, parameters: Any) -> list[tuple[Any, ...]]:
        if self.file:
            cursor = driver.execute(sql, parameters)
        else:  # only this cursor can send the settings and the query in one round trip
            cursor = self.dialect.loaded_dbapi.ClientCursor(driver)
            cursor.execute(_USE_INDEXES + sql, parameters).set_result(-1)
        rows: list[tuple[Any, ...]] = cursor.fetchall()
        return rows

    def _check_file(self) -> None:
        if self.file and not self.file.is_in_place():
            self.file.follow_replacement(self._drop_connections)

    def _drop_connections(self) -> None:
        self._drop_fetch_connections()
        self._engine.dispose()

    def _drop_fetch_connections(self) -> None:
        """One that is in use goes back to the old list, and closes when that is collected."""
        idle, self._fetch_connections = self._fetch_connections, []
        with suppress(IndexError):
            while True:
                idle.pop().close()


def connect(url: str) -> Store:
    """Opens a database that is migrated already."""
    store = Store(url)
    store.watch_file()
    return store


@contextmanager
def _transaction(connection: sa.Connection, begin: str) -> Iterator[None]:
    try:
        driver_of(connection).execute(begin)
        yield
        driver_of(connection).execute("COMMIT")
    except BaseException:
        with suppress(sa.exc.SQLAlchemyError):  # the failure may have ended it already
            connection.exec_driver_sql("ROLLBACK")
        raise


def first_line(error: BaseException | None) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def _unavailable(cause: BaseException) -> Unavailable:
    return Unavailable(f"The database failed: {first_line(cause)}. Check it, then try again.")


def _parse(text: str) -> sa.URL:
    wrong = InvalidInput(
        "PREDILECT_DATABASE_URL must look like sqlite:///predilect.db or "
        "postgresql://user:password@host/database, with an @ in the password written as %40."
    )
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise wrong from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().resolve()))
    if backend in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | dict(url.query))
    raise wrong


def _is_read_only(driver: Any) -> bool:
    return bool(driver.execute("SHOW transaction_read_only").fetchone()[0] == "on")


def _note_if_read_only(driver: Any, entry: sa.pool.ConnectionPoolEntry) -> None:
    entry.info["read_only"] = _is_read_only(driver)
    driver.rollback()


def _drop_if_read_only(_driver: Any, entry: sa.pool.ConnectionPoolEntry) -> None:
    """A session that began read-only may stay so after the database takes writes again."""
    if entry.info.get("read_only"):
        entry.invalidate()
