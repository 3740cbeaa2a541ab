"""Items' properties and dates, and the users who were removed lately."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def upgrade() -> None:
    op.add_column("items", sa.Column("properties", sa.Text))
    op.add_column("items", sa.Column("published_at", sa.BigInteger))
    op.add_column("items", sa.Column("expires_at", sa.BigInteger))
    op.add_column("items", _counter("first_seen_at"))
    # An item without dated feedback keeps the 0, and so counts as old.
    op.execute("""
        UPDATE items SET first_seen_at = earliest.time
        FROM (
            SELECT item_key, min(time) AS time FROM feedback WHERE time >= 0 GROUP BY item_key
        ) AS earliest
        WHERE earliest.item_key = items.key
    """)
    op.create_table(
        "property_names", sa.Column("name", sa.Text, primary_key=True), _counter("item_count")
    )
    op.add_column("state", _counter("user_removals"))
    op.create_table(
        "removed_users",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("user_key", sa.Integer, nullable=False),
    )
