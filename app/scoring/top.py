"""The exact top N of `offsets + factors @ query`, in one pass."""

import numpy as np

from app.data.arrays import Floats, Ints, Mask
from app.scoring.jit import kernel


@kernel
def top(
    offsets: Floats, factors: Floats, norms: Floats, query: Floats, eligible: Mask, n: int
) -> tuple[Ints, Floats]:
    """The best `n` eligible rows and their scores, best first. Ties go to the lower row."""
    n = min(n, len(eligible))
    rows = np.empty(n, np.int32)
    scores = np.empty(n, np.float32)
    reach = np.float32(0)
    for k in range(len(query)):
        reach += query[k] * query[k]
    reach = np.sqrt(reach) * np.float32(1.0001)

    count = 0
    worst = np.float32(-3e38)
    for row in range(len(eligible)):
        # By Cauchy-Schwarz most rows cannot get in, and their factors are never read.
        if offsets[row] + reach * norms[row] < worst or not eligible[row]:
            continue
        product = np.float32(0)
        for k in range(len(query)):
            product += factors[row, k] * query[k]
        score = offsets[row] + product
        if count < n:
            rows[count], scores[count] = row, score
            count += 1
            if count == n:
                _heapify(rows, scores, count)
                worst = scores[0]
        elif score > worst:
            _sink(rows, scores, 0, count, row, score)
            worst = scores[0]

    _heapify(rows, scores, count)
    for last in range(count - 1, 0, -1):
        row, score = rows[last], scores[last]
        rows[last], scores[last] = rows[0], scores[0]
        _sink(rows, scores, 0, last, row, score)
    return rows[:count], scores[:count]


@kernel
def _heapify(rows: Ints, scores: Floats, count: int) -> None:
    for place in range(count // 2 - 1, -1, -1):
        _sink(rows, scores, place, count, rows[place], scores[place])


@kernel
def _sink(rows: Ints, scores: Floats, place: int, count: int, row: int, score: np.float32) -> None:
    """Puts an entry at or below `place`, in a heap whose root is its worst entry."""
    while 2 * place + 1 < count:
        child = 2 * place + 1
        if child + 1 < count and _worse(
            rows[child + 1], scores[child + 1], rows[child], scores[child]
        ):
            child += 1
        if not _worse(rows[child], scores[child], row, score):
            break
        rows[place], scores[place] = rows[child], scores[child]
        place = child
    rows[place], scores[place] = row, score


@kernel
def _worse(row: int, score: np.float32, other_row: int, other_score: np.float32) -> bool:
    return bool(score < other_score or (score == other_score and row > other_row))
