"""Each item's running totals, kept in blocks of neighbouring keys.

A bulk write changes the totals of thousands of items, and updating a row for each would cost more
than storing the feedback itself.
"""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.data.arrays import Doubles, Longs
from app.store.bulk import read_blobs, upsert_blobs
from app.store.tables import item_totals

# Stored, so it never changes. A block is small enough for Postgres to keep within its row.
_BLOCK = 64


class Totals(NamedTuple):
    """Columns indexed by item key. Dismissals are not among the events."""

    rating_counts: Doubles
    event_counts: Doubles
    rating_sums: Doubles


def totals_of(connection: sa.Connection, keys: Longs) -> Doubles:
    """A row for each key, with the columns of `Totals`."""
    blocks, places = np.unique(keys // _BLOCK, return_inverse=True)
    return _read(connection, blocks)[places, keys % _BLOCK]


def add_totals(connection: sa.Connection, keys: Longs, changes: Totals) -> None:
    """Keys may repeat."""
    blocks, places = np.unique(keys // _BLOCK, return_inverse=True)
    totals = _read(connection, blocks)
    for column, change in enumerate(changes):
        sums = np.bincount(places * _BLOCK + keys % _BLOCK, change, len(blocks) * _BLOCK)
        totals[:, :, column] += sums.reshape(-1, _BLOCK)
    upsert_blobs(connection, item_totals, blocks.tolist(), [block.tobytes() for block in totals])


def _read(connection: sa.Connection, blocks: Longs) -> Doubles:
    totals: Doubles = np.zeros((len(blocks), _BLOCK, len(Totals._fields)), "<f8")
    if rows := read_blobs(connection, item_totals, blocks.tolist()):
        found, data = zip(*rows, strict=True)
        stored = np.frombuffer(b"".join(data), "<f8").reshape(len(rows), _BLOCK, -1)
        totals[np.searchsorted(blocks, found)] = stored
    return totals
