"""The exact best few rows: of `offsets + factors @ query`, and of columns of values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.aliases import Floats, Ints, Longs, Mask
from app.kernels.jit import kernel
from app.kernels.solve import dot

_BLOCK = 256  # rows that are tested against one threshold
_ROUNDING = np.float32(1e-4)  # slack in the bound, well above the error of float32 sums


@kernel
def top(
    offsets: Floats,
    query: Floats,
    index: tuple[Floats, Floats, Floats],
    eligible: Mask,
    n: int,
) -> tuple[Ints, Floats]:
    """The best `n` eligible rows and their scores, best first. Ties go to the lower row.

    `index` holds `factors` (rows by k); `frame` (2 by k), a centre and a scale for each column;
    and `radii`, the norms of `(factors - frame[0]) / frame[1]`. Rows past the end of `eligible`
    are ignored.
    """
    factors, frame, radii = index
    n = min(n, len(eligible))
    # A heap whose root, at place 0, is the worst of the best so far.
    rows, scores = np.empty(n, np.int32), np.empty(n, np.float32)
    if n == 0:
        return rows, scores
    for place in range(n):
        rows[place], scores[place] = -1, -3e38

    # By Cauchy-Schwarz most rows cannot get in, and their factors are never read.
    shift = reach = np.float32(0)
    for k in range(len(query)):
        shift += query[k] * frame[0, k] + _ROUNDING * abs(query[k] * frame[0, k])
        reach += (query[k] * frame[1, k]) ** 2
    reach = np.sqrt(reach) * (np.float32(1) + _ROUNDING)
    marks = np.empty(_BLOCK, np.uint8)
    words = marks.view(np.uint64)  # to skip eight unmarked rows at a time
    candidates, candidate_scores = np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.float32)
    for start in range(0, len(eligible), _BLOCK):
        size, first = min(_BLOCK, len(eligible) - start), np.uint64(start)
        threshold = scores[0] - shift - _ROUNDING * abs(scores[0])
        for place in range(size):
            at = first + np.uint64(place)
            marks[place] = (offsets[at] + reach * radii[at] >= threshold) & eligible[at]
        for place in range(size, _BLOCK):
            marks[place] = 0
        count = np.uint64(0)
        for word in range(len(words)):
            if words[word]:
                for place in range(8 * word, 8 * word + 8):
                    candidates[count] = start + place
                    count += marks[np.uint64(place)]
        for place in range(count):
            candidate_scores[place] = offsets[candidates[place]] + dot(
                factors, candidates[place], query, 0
            )
        for place in range(count):
            row, score = candidates[place], candidate_scores[place]
            if score >= scores[0] and _worse(rows[0], scores[0], row, score):
                _replace_worst(rows, scores, n, row, score)

    # Taking the worst off the heap, one by one, leaves the arrays sorted.
    found = n
    for last in range(n - 1, -1, -1):
        row, score = rows[last], scores[last]
        rows[last], scores[last] = rows[0], scores[0]
        if rows[last] < 0:
            found = last
        if last:
            _replace_worst(rows, scores, last, row, score)
    return rows[:found], scores[:found]


@kernel
def _replace_worst(rows: Ints, scores: Floats, count: int, row: int, score: np.float32) -> None:
    """Replaces the root, in a heap of `count` entries whose root is its worst."""
    place = 0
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


@kernel
def best_of_columns(rows: Ints, values: NDArray[Any], eligible: Mask, counts: Longs) -> Ints:
    """The eligible rows with the largest positive values: `counts[c]` of column `c`, best first.

    `values[n]` belongs to `rows[n]`. A row appears once for each column in which it is a best.
    """
    places, size = np.empty(len(rows), np.uint32), 0
    for n, row in enumerate(rows):
        places[np.uint64(size)] = n
        size += row < len(eligible) and eligible[np.uint32(row)]

    found, total = np.empty(counts.sum(), np.int32), 0
    kept = np.empty(counts.sum(), np.float64)
    for column, count in enumerate(counts):
        first, end, threshold = total, total + count, 0.0
        for n in places[: size if count else 0]:
            value = values[n, column]
            if value > threshold:
                total = min(total + 1, end)
                place = total - 1
                while place > first and value > kept[np.uint64(place - 1)]:
                    to, source = np.uint64(place), np.uint64(place - 1)
                    found[to], kept[to] = found[source], kept[source]
                    place -= 1
                found[place], kept[place] = rows[n], value
                threshold = kept[end - 1] if total == end else 0.0
    return found[:total]


@kernel
def first_eligible(order: Ints, eligible: Mask, n: int) -> Ints:
    """The first `n` eligible rows of `order`, which the rows past its length follow."""
    found, count = np.empty(n, np.int32), 0
    for place in range(max(len(order), len(eligible))):
        if count == n:
            break
        row = found[count] = order[place] if place < len(order) else place
        count += row < len(eligible) and eligible[row]
    return found[:count]
