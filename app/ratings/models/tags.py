"""What tags say about items that have no feedback yet."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from app.data.aliases import Floats, Ints, Longs
from app.ratings.vectors import ItemVectors

TAG_PENALTY = 2.0  # a guess: a tag shrinks as if it had this many more average items
MAX_STEPS = 20  # of conjugate gradients; a guess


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
        _tag_rows(marks, rows - untagged),
    )


def _tag_rows(marks: "sp.csr_array[np.float32]", rows: Floats) -> Floats:
    """A ridge regression of each item's row on the mean of its tags' rows."""
    shares = sp.csr_array(marks / marks.sum(axis=1).clip(1)[:, None])
    targets = np.asarray(shares.T @ rows)
    diagonal = np.repeat(shares.power(2).sum(axis=0) + TAG_PENALTY, rows.shape[1])

    def normal_equations(flat: Floats) -> Floats:
        product: Floats = np.asarray(shares.T @ (shares @ flat.reshape(targets.shape)))
        return product.ravel() + TAG_PENALTY * flat

    operator = LinearOperator((targets.size, targets.size), normal_equations, dtype=np.float32)
    scaling = sp.diags_array(1 / diagonal)
    solution, _ = cg(operator, targets.ravel(), rtol=1e-3, maxiter=MAX_STEPS, M=scaling)
    return np.asarray(solution, np.float32).reshape(targets.shape)
