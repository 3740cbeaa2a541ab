"""What tags say about items that have no feedback yet."""

from collections.abc import Sequence

import numpy as np

from app.data.aliases import Floats, Ints, Longs
from app.ratings.vectors import ItemVectors, fit_tag_rows, tag_matrix

TAG_PENALTY = 2.0  # a guess: a tag shrinks as if it had this many more average items
MAX_STEPS = 20  # of conjugate gradients; a guess


def item_vectors(
    base: Floats, factors: Floats, support: Ints | Longs, item_tags: Sequence[tuple[str, ...]]
) -> ItemVectors:
    """Learned rows, with a row for each tag that stands in for the items that have no support."""
    learned = np.flatnonzero(support)
    rows = np.column_stack([base[learned], factors[learned]])
    untagged = (rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)).astype(np.float32)
    names, marks = tag_matrix([item_tags[item] for item in learned.tolist()])
    return ItemVectors(
        np.ascontiguousarray(base, np.float32),
        np.ascontiguousarray(factors, np.float32),
        support.astype(np.int32),
        untagged,
        names,
        fit_tag_rows(marks, rows - untagged, TAG_PENALTY, MAX_STEPS),
    )
