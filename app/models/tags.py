"""What tags say about items that have no feedback yet."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from app.data.arrays import Floats, Ints, Longs
from app.scoring.vectors import ItemVectors

TAG_PENALTY = 3.0


def tag_matrix(
    item_tags: Sequence[tuple[str, ...]],
) -> tuple[list[str], "sp.csr_array[np.float32]"]:
    """The tags' names, and a 0/1 matrix of items by tags."""
    numbers: dict[str, int] = {}
    columns = [numbers.setdefault(tag, len(numbers)) for tags in item_tags for tag in tags]
    starts = np.cumsum([0, *map(len, item_tags)])
    marks = np.ones(len(columns), np.float32), np.array(columns, np.int32), starts
    return list(numbers), sp.csr_array(marks, shape=(len(item_tags), len(numbers)))


def item_vectors(
    base: Floats, factors: Floats, support: Ints | Longs, item_tags: Sequence[tuple[str, ...]]
) -> ItemVectors:
    """Learned rows, with each tag's shrunken mean row for the items that have no support."""
    learned = np.flatnonzero(support)
    rows = np.column_stack([base[learned], factors[learned]])
    untagged = (rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)).astype(np.float32)
    names, marks = tag_matrix([item_tags[item] for item in learned.tolist()])
    tag_rows = marks.T @ (rows - untagged) / (marks.sum(axis=0)[:, None] + TAG_PENALTY)
    return ItemVectors(
        np.ascontiguousarray(base, np.float32),
        np.ascontiguousarray(factors, np.float32),
        support.astype(np.int32),
        untagged,
        names,
        tag_rows.astype(np.float32),
    )
