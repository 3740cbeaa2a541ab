"""One event for each day, items' descriptions, and the recent feedback that the trend counts."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_DAY_OF_ROW = "CASE WHEN kind = 0 THEN 0 WHEN time < 0 THEN -1 ELSE time / 86400000 END"
_KEY = ["user_key", "kind", "item_key", "day"]


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, primary_key=True, autoincrement=False)


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        _copy_feedback()
    else:
        _alter_feedback()
    op.add_column("items", sa.Column("description", sa.Text))
    for name in ("trend_floor", "trend_added", "trend_removals"):
        op.add_column("state", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "recent_feedback",
        _key("user_key"),
        _key("item_key"),
        _key("day"),
        sa.Column("second", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    # A row dated ahead would stay the newest, and so trend until its time has passed.
    op.execute(f"""
        INSERT INTO recent_feedback
        SELECT user_key, item_key, time / 86400000, min(time) / 1000, 1
        FROM (
            SELECT user_key, item_key, time FROM feedback
            WHERE kind <> 4 AND time BETWEEN 1000 AND {time.time_ns() // 1_000_000}
            ORDER BY time DESC LIMIT 131072
        ) AS newest
        GROUP BY 1, 2, 3
    """)


def _copy_feedback() -> None:
    """SQLite cannot change a primary key."""
    op.rename_table("feedback", "old_feedback")
    op.create_table(
        "feedback",
        _key("user_key"),
        sa.Column("kind", sa.SmallInteger, primary_key=True),
        _key("item_key"),
        _key("day"),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    columns = f"user_key, kind, item_key, {_DAY_OF_ROW}, value, time"
    op.execute(f"INSERT INTO feedback SELECT {columns} FROM old_feedback")
    op.drop_table("old_feedback")


def _alter_feedback() -> None:
    """In place, which keeps the table's grants."""
    op.add_column("feedback", sa.Column("day", sa.Integer, nullable=False, server_default="0"))
    op.alter_column("feedback", "day", server_default=None)
    op.drop_constraint("feedback_pkey", "feedback")
    op.execute(f"UPDATE feedback SET day = {_DAY_OF_ROW} WHERE kind <> 0")
    op.create_primary_key("feedback_pkey", "feedback", _KEY)
