"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, primary_key=True, autoincrement=False)


def _counters(names: str) -> list[sa.Column[int]]:
    return [sa.Column(n, sa.BigInteger, nullable=False, server_default="0") for n in names.split()]


def upgrade() -> None:
    state = op.create_table(
        "state",
        _key("id"),
        *_counters("revision catalogue_revision changes erasures"),
        *_counters("user_keys user_count item_count rating_count event_count"),
        sa.Column("active_version", sa.Integer),
        sa.Column("pinned", sa.Boolean, nullable=False),
    )
    op.bulk_insert(state, [{"id": 1, "pinned": False}])
    op.create_table("user_ids", _key("key"), sa.Column("id", sa.Text, nullable=False))
    op.create_table(
        "users",
        _key("key"),
        sa.Column("digest", sa.Integer, nullable=False, index=True),
        *_counters("revision row_count"),
    )
    op.create_table(
        "items",
        _key("key"),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("title", sa.Text),
        sa.Column("tags", sa.Text, nullable=False),
        sa.Column("available", sa.Boolean, nullable=False),
        sa.Column("deleted", sa.Boolean, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "item_totals",
        _key("key"),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "feedback",
        _key("user_key"),
        sa.Column("kind", sa.SmallInteger, primary_key=True),
        _key("item_key"),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    training = op.create_table(
        "training",
        _key("id"),
        sa.Column("holder", sa.Text),
        sa.Column("stage", sa.Text),
        sa.Column("done", sa.Double),
        *_counters("lease_until worker_until import_until rest_until"),
        *_counters("requested answered changes_seen rows_seen last_version"),
        *_counters("runs failures last_duration"),
        sa.Column("last_error", sa.Text),
    )
    op.bulk_insert(training, [{"id": 1}])
    op.create_table(
        "versions",
        _key("version"),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("checksum", sa.Text, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("held_back", sa.Text),
        sa.Column("unreadable", sa.Text),
    )
    op.create_table(
        "snapshot_chunks",
        _key("version"),
        _key("position"),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
