"""The exact top N of `offsets + factors @ query + sparse boosts`, in one pass."""

from typing import NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints, Mask
from app.scoring.jit import kernel
from app.scoring.solve import dot

_BLOCK = 256
_ROUNDING = np.float32(1e-4)


class Boosts(NamedTuple):
    """What is added to the scores of a few distinct rows."""

    rows: Ints
    amounts: Floats


NO_BOOSTS = Boosts(np.zeros(0, np.int32), np.zeros(0, np.float32))


@kernel
def top(
    offsets: Floats,
    factors: Floats,
    frame: Floats,
    radii: Floats,
    query: Floats,
    boosted: Ints,
    amounts: Floats,
    eligible: Mask,
    n: int,
) -> tuple[Ints, Floats]:
    """The best `n` eligible rows and their scores, best first. Ties go to the lower row.

    `radii` holds the norms of `(factors - frame[0]) / frame[1]`. It overwrites `eligible`.
    """
    n = min(n, len(eligible))
    rows, scores = np.empty(n, np.int32), np.empty(n, np.float32)
    if n == 0:
        return rows, scores
    for place in range(n):
        rows[place], scores[place] = -1, -3e38

    # Boosted rows go first: they set a high bar for the rest.
    for place in range(len(boosted)):
        row = boosted[place]
        if row < len(eligible) and eligible[row]:
            eligible[row] = False
            score = offsets[row] + dot(factors, row, query, 0) + amounts[place]
            if score >= scores[0] and _worse(rows[0], scores[0], row, score):
                _sink(rows, scores, n, row, score)

    # By Cauchy-Schwarz most rows cannot get in, and their factors are never read.
    shift = reach = np.float32(0)
    for k in range(len(query)):
        shift += query[k] * frame[0, k] + _ROUNDING * abs(query[k] * frame[0, k])
        reach += (query[k] * frame[1, k]) ** 2
    reach = np.sqrt(reach) * (np.float32(1) + _ROUNDING)
    marks = np.empty(_BLOCK, np.uint8)
    words = marks.view(np.uint64)
    hopeful, hopes = np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.float32)
    for start in range(0, len(eligible), _BLOCK):
        size, first = min(_BLOCK, len(eligible) - start), np.uint64(start)
        bar = scores[0] - shift - _ROUNDING * abs(scores[0])
        for place in range(size):
            at = first + np.uint64(place)
            marks[place] = (offsets[at] + reach * radii[at] >= bar) & eligible[at]
        for place in range(size, _BLOCK):
            marks[place] = 0
        count = np.uint64(0)
        for word in range(len(words)):
            if words[word]:
                for place in range(8 * word, 8 * word + 8):
                    hopeful[count] = start + place
                    count += marks[np.uint64(place)]
        for place in range(count):
            hopes[place] = offsets[hopeful[place]] + dot(factors, hopeful[place], query, 0)
        for place in range(count):
            row, score = hopeful[place], hopes[place]
            if score >= scores[0] and _worse(rows[0], scores[0], row, score):
                _sink(rows, scores, n, row, score)

    found = n
    for last in range(n - 1, -1, -1):
        row, score = rows[last], scores[last]
        rows[last], scores[last] = rows[0], scores[0]
        if rows[last] < 0:
            found = last
        if last:
            _sink(rows, scores, last, row, score)
    return rows[:found], scores[:found]


@kernel
def _sink(rows: Ints, scores: Floats, count: int, row: int, score: np.float32) -> None:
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
