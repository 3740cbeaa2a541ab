"""The rating scale, the catalogue's checksum, claims on training, and more about its last run.

It only adds, so that replicas of release 0.1.0 keep answering while they are replaced.
"""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def upgrade() -> None:
    op.add_column("state", sa.Column("lowest_rating", sa.Double))
    op.add_column("state", sa.Column("highest_rating", sa.Double))
    op.add_column("state", _counter("catalogue_checksum"))
    # A random start tells this database from any other.
    op.execute(f"UPDATE state SET catalogue_checksum = {secrets.randbits(62)}")
    for name in ("answering", "rest_from", "failures_in_a_row"):
        op.add_column("training", _counter(name))
    op.create_table(
        "claims",
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
    )
