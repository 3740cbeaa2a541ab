"""The schema. Unless it says otherwise, a time is in Unix milliseconds."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)

metadata = MetaData()


def _key(name: str) -> Column[int]:
    return Column(name, Integer, primary_key=True, autoincrement=False)


def _counters(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False, server_default="0") for name in names]


# One row. `revision` rises with each write, and stamps the users and items that it touched.
state = Table(
    "state",
    metadata,
    _key("id"),
    *_counters("revision", "catalogue_revision", "changes", "erasures"),
    *_counters("user_keys", "user_count", "item_count", "rating_count", "event_count"),
    Column("active_version", Integer),
    Column("pinned", Boolean, nullable=False),
    Column("lowest_rating", Double),
    Column("highest_rating", Double),
    *_counters("catalogue_checksum", "trend_floor", "trend_added", "trend_removals"),
    *_counters("user_removals"),
)

# Users' ids have a table of their own, with no index and only appends, because SQLite leaves stray
# copies of any row that it moves. Erasure overwrites the one copy. `users.digest` finds an id.
user_ids = Table("user_ids", metadata, _key("key"), Column("id", Text, nullable=False))

users = Table(
    "users",
    metadata,
    _key("key"),
    Column("digest", Integer, nullable=False, index=True),
    *_counters("revision", "row_count"),
)

# The latest users to be removed, so that servers can forget them. `state.user_removals` counts all.
removed_users = Table(
    "removed_users",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("user_key", Integer, nullable=False),
)

items = Table(
    "items",
    metadata,
    _key("key"),
    Column("id", Text, nullable=False, unique=True),
    Column("title", Text),
    Column("tags", Text, nullable=False),  # a JSON array
    Column("available", Boolean, nullable=False),
    Column("deleted", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("description", Text),
    Column("properties", Text),  # a JSON object
    Column("published_at", BigInteger),
    Column("expires_at", BigInteger),
    *_counters("first_seen_at"),
)

property_names = Table(
    "property_names", metadata, Column("name", Text, primary_key=True), *_counters("item_count")
)

# Running totals, which spare `feedback` an index by item. A row holds a block of items.
item_totals = Table(
    "item_totals",
    metadata,
    _key("key"),
    Column("data", LargeBinary, nullable=False),
)

# Ratings and events, told apart by `Kind`. An undated row has the time -1. See `days_of`.
feedback = Table(
    "feedback",
    metadata,
    _key("user_key"),
    Column("kind", SmallInteger, primary_key=True),
    _key("item_key"),
    _key("day"),
    Column("value", Double, nullable=False),
    Column("time", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The newest feedback that shows interest: a row for each user, item and day, in Unix seconds.
recent_feedback = Table(
    "recent_feedback",
    metadata,
    _key("user_key"),
    _key("item_key"),
    _key("day"),
    Column("second", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)

# One row: the current `Comparison`.
comparison = Table(
    "comparison",
    metadata,
    _key("id"),
    *_counters("number", "started_at", "revision"),
    Column("control_share", Double, nullable=False),
    Column("secret", LargeBinary, nullable=False),
)

# A row for each `Cell`.
list_counts = Table(
    "list_counts",
    metadata,
    *map(_key, ("day", "comparison", "user_group", "bucket")),
    Column("placement", Text, primary_key=True),
    *_counters("lists", "clicks"),
    sqlite_with_rowid=False,
)

# Hashes of the clicks and tallies that were counted lately, so that a retry counts once.
receipts = Table(
    "receipts",
    metadata,
    Column("digest", BigInteger, primary_key=True, autoincrement=False),
    Column("day", Integer, nullable=False, index=True),
    sqlite_with_rowid=False,
)

# One row: who trains now, what was asked for, and how the last run went.
training = Table(
    "training",
    metadata,
    _key("id"),
    Column("holder", Text),
    Column("stage", Text),
    Column("done", Double),
    *_counters("lease_until", "worker_until", "import_until", "rest_until"),
    *_counters("requested", "answered", "changes_seen", "rows_seen", "last_version"),
    *_counters("runs", "failures", "last_duration"),
    Column("last_error", Text),
    *_counters("answering", "rest_from", "failures_in_a_row"),
)

# A row for each running import or worker. `training` holds the latest `until` of each purpose.
claims = Table(
    "claims",
    metadata,
    Column("holder", Text, primary_key=True),
    Column("purpose", Text, nullable=False),
    Column("until", BigInteger, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    _key("version"),
    Column("created_at", BigInteger, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("details", Text, nullable=False),  # JSON
    Column("held_back", Text),
    Column("unreadable", Text),
)

snapshot_chunks = Table(
    "snapshot_chunks",
    metadata,
    _key("version"),
    _key("position"),
    Column("data", LargeBinary, nullable=False),
)
