from contextlib import ExitStack

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.data.errors import InvalidInput, NotFound
from app.store.database import Store
from app.store.migrate import migrate
from app.store.tables import metadata
from tests.conftest import open_store


def test_the_migrations_make_the_declared_tables(store):
    with store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert migrate(store, create=True) is False


def test_a_database_from_a_newer_release_is_refused(store):
    with store.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InvalidInput, match="newer release"):
        migrate(store, create=True)


def test_another_programs_tables_are_left_alone(store):
    with store.write() as connection:
        connection.exec_driver_sql("DROP TABLE alembic_version")
    with pytest.raises(InvalidInput, match="of its own"):
        migrate(store, create=True)


def test_looking_does_not_create_a_file(tmp_path, sqlite_url):
    with pytest.raises(NotFound):
        migrate(Store(sqlite_url), create=False)
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_no_database_is_named(tmp_path, sqlite_url):
    (tmp_path / "predilect.db").write_text("user_id,item_id,rating\n" * 50)
    with pytest.raises(InvalidInput, match="not a database"):
        migrate(Store(sqlite_url), create=True)


@pytest.mark.parametrize(
    "url",
    [
        "sqlite://",
        "mysql://u:secret@h/d",
        "secret",
        "postgres://u:a@secret@h/d",
        "postgres://u:secret/x",
    ],
)
def test_a_wrong_url_is_not_repeated(url):
    with pytest.raises(InvalidInput, match="DATABASE_URL") as error:
        Store(url)
    assert "secret" not in error.value.detail


def test_a_sqlite_file_shows_whether_anyone_has_it_open(sqlite_url):
    with ExitStack() as stack:
        open_store(stack, sqlite_url)
        assert Store(sqlite_url).may_be_in_use()
    assert not Store(sqlite_url).may_be_in_use()
