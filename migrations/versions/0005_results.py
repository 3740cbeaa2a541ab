"""The comparison with a control group, and the counts of lists and clicks."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, primary_key=True, autoincrement=False)


def _counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def upgrade() -> None:
    comparison = op.create_table(
        "comparison",
        _key("id"),
        *map(_counter, ("number", "started_at", "revision")),
        sa.Column("control_share", sa.Double, nullable=False),
        sa.Column("secret", sa.LargeBinary, nullable=False),
    )
    op.bulk_insert(comparison, [{"id": 1, "control_share": 0, "secret": secrets.token_bytes(16)}])
    op.create_table(
        "list_counts",
        *map(_key, ("day", "comparison", "user_group", "bucket")),
        sa.Column("placement", sa.Text, primary_key=True),
        *map(_counter, ("lists", "clicks")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "receipts",
        sa.Column("digest", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("day", sa.Integer, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
