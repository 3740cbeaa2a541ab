"""Opening a database, and bringing its schema up to date."""

from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config

from app.data.errors import InvalidInput, NotFound
from app.store.database import NEEDS_UTF8, Store, first_line
from app.store.tables import metadata

_PACKAGE = Path(__file__).parent.parent
# The wheel carries the migrations inside the package; a checkout has them beside it.
MIGRATIONS = next(path for p in (_PACKAGE, _PACKAGE.parent) if (path := p / "migrations").exists())


def migrate(store: Store, *, create: bool) -> bool:
    """Applies the migrations that are missing. True if that created the database."""
    # Each file's name starts with its revision, so a current database need not load Alembic.
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    found = None
    if store.file is None or store.file.path.exists():
        try:
            with store.consistent_read() as connection:
                found = _revision(connection)
        except sa.exc.DatabaseError as error:
            advice = "Check PREDILECT_DATABASE_URL, and that its user may use the database."
            cause = first_line(error.orig)
            raise InvalidInput(f"{store.name} cannot be opened: {cause}. {advice}") from None
    if found is None and not create:
        raise NotFound(
            f"There is no Predilect database at {store.name}. "
            "Set PREDILECT_DATABASE_URL, or make one with `predilect import` or `predilect serve`."
        )
    if found is not None and found not in known:
        raise InvalidInput(
            f"{store.name} was made by a newer release of Predilect, or by another program "
            f"(schema {found}; this release knows up to {known[-1]}). Upgrade Predilect."
        )
    if store.file:
        store.file.create()
        store.watch_file()
    elif found is None:
        _check_encoding(store)
    if found == known[-1]:
        return False
    try:
        return _upgrade(store)
    except sa.exc.ProgrammingError as error:
        raise InvalidInput(
            f"The tables of {store.name} cannot be made or changed: {first_line(error.orig)}. "
            "Start once as the database's owner, or as a role that may create and alter them."
        ) from None


def _check_encoding(store: Store) -> None:
    """SQL_ASCII will do, since it stores any bytes as they come."""
    with store.read() as connection:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise InvalidInput(
            f"{store.name} is in {encoding}, which cannot hold all text. {NEEDS_UTF8}"
        )


def _revision(connection: sa.Connection) -> str | None:
    tables = set(sa.inspect(connection).get_table_names())
    if "alembic_version" in tables:
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if taken := tables.intersection(metadata.tables):
        raise InvalidInput(
            f"The database already has another program's table {min(taken)!r}. "
            "Give Predilect a database of its own in PREDILECT_DATABASE_URL."
        )
    return None


def _upgrade(store: Store) -> bool:
    with store.write() as connection:
        is_new = _revision(connection) is None
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
    return is_new
