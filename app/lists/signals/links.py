"""Links between items: by shared users, by what came next, and by a ridge regression."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from app.data.aliases import Floats, Ints, Longs
from app.kernels.jit import in_parallel, kernel
from app.kernels.scratch import Scratch
from app.kernels.top import best_of_columns
from app.lists.log import Log, Matrix
from app.lists.signals.base import NOTHING_TO_SAY, Assessment, Request, Signal, for_each_span
from app.lists.taste import ALL, SPANS, UNLIKED

# These are round values. A few of each were compared on the logs of docs/performance.md.
_RIDGE_LINKS = 400  # the strongest of each item, positive or negative
_RIDGE_PENALTY = 0.7
_ROWS_AT_ONCE = 128

_SUMS = Scratch(np.float32)
_PLACES = Scratch(np.int32)


def _columns(name: str, weights: tuple[float, ...]) -> dict[str, float]:
    """Each span's sum as a share of the highest that any item new to the user has, and as it is."""
    return for_each_span(name, weights) | for_each_span(f"{name}_sum")


@dataclass
class Links(Signal):
    """Sums a matrix's rows over a history. Each row has its strongest links first.

    An item takes a share of `LINKS_PER_SPAN` by its weight, which bounds the cost of any history.
    """

    matrix: Matrix = Matrix()  # noqa: RUF009 (it is immutable)

    LINKS_PER_SPAN: ClassVar[int]
    PROPOSALS: ClassVar[Longs]  # for each span

    def assess(self, request: Request) -> Assessment:
        taste, size = request.taste, len(self.matrix.starts)
        if not len(taste.items) or not len(self.matrix.items):
            return NOTHING_TO_SAY
        scratch = _SUMS.of_at_least(len(SPANS) * size)
        linked, sums, units = _sum_links(
            taste.items, taste.weights, self.LINKS_PER_SPAN, *self.matrix, scratch
        )

        def describe(items: Ints, columns: Floats) -> None:
            places = _PLACES.of_at_least(max(size, len(request.eligible)))
            _fill_columns(columns, items, linked, sums, units, places)

        return Assessment(best_of_columns(linked, sums, request.unseen, self.PROPOSALS), describe)


def link_strengths(matrix: Matrix, sources: Ints, items: Ints, item_count: int) -> Floats:
    """Items by sources: each link as a share of its source's first."""
    places = _PLACES.of_at_least(max(len(matrix.starts), item_count))
    return _strengths(sources, items, *matrix, places)


class Near(Links):
    NAME = "near"
    COLUMNS: ClassVar = _columns(NAME, (0.5, 0.5, 1.5, -1))
    LINKS_PER_SPAN, PROPOSALS = 5000, np.array([10, 15, 25])

    @classmethod
    def fit(cls, log: Log) -> Self:
        return cls(log.pairs.near)


class Next(Links):
    NAME = "next"
    COLUMNS: ClassVar = _columns(NAME, (0.5, 0.5, 0, 0))
    LINKS_PER_SPAN, PROPOSALS = 1500, np.array([40, 30])

    @classmethod
    def fit(cls, log: Log) -> Self:
        return cls(log.pairs.next)


class Ridge(Links):
    NAME = "ridge"
    COLUMNS: ClassVar = _columns(NAME, (0.2, 0.5, 2, -1))
    LINKS_PER_SPAN, PROPOSALS = 25_000, np.array([10, 25, 60])

    @classmethod
    def fit(cls, log: Log) -> Self:
        head, gram = log.pairs.head, log.pairs.gram
        return cls(ease(head, gram.copy(), log, _RIDGE_PENALTY)) if len(head) else cls()


def ease(head: Ints, gram: Floats, log: Log, penalty: float) -> Matrix:
    """EASE (Steck 2019): `B` has a zero diagonal, and minimises `|X - X B|² + penalty |B|²`.

    `gram` is `XᵀX` among the items `head`, and is overwritten. The penalty is scaled by the root
    of the number of rows.
    """
    gram[np.diag_indices_from(gram)] += penalty * len(log.weights) ** 0.5
    inverse = scipy.linalg.inv(gram.T, overwrite_a=True, assume_a="pos").T
    scales, width = -1 / np.diag(inverse), min(_RIDGE_LINKS, len(head))

    def strongest(start: int) -> tuple[Ints, NDArray[Any]]:
        rows = slice(start, start + _ROWS_AT_ONCE)
        weights = inverse[rows] * scales
        np.fill_diagonal(weights[:, rows], 0)
        places = np.argpartition(-np.abs(weights), width - 1)[:, :width]
        sizes = np.abs(np.take_along_axis(weights, places, 1))
        places = np.take_along_axis(places, np.argsort(-sizes), 1)
        return head[places].ravel(), np.take_along_axis(weights, places, 1).ravel()

    parts = in_parallel(strongest, range(0, len(head), _ROWS_AT_ONCE))
    lengths = width * np.bincount(head, minlength=log.item_count)
    return Matrix.of(lengths, *map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _sum_links(
    history: Ints,
    weights: Floats,
    links_per_span: int,
    starts: Longs,
    linked: Ints,
    strengths: Floats,
    totals: Floats,
) -> tuple[Ints, Floats, Floats]:
    """The items with a sum, those sums by span, and what makes each span's peak its strength.

    The history's own items are left out. `totals` is scratch space.
    """
    size, link_count, ends = len(starts) - 1, 0, np.empty(len(history), np.int64)
    s0 = s1 = s2 = s3 = np.float32(0)
    for n, item in enumerate(history):
        # The four spans are written out, so that the compiler makes one instruction of them.
        w0, w1, w2, w3 = weights[n, 0], weights[n, 1], weights[n, 2], weights[n, 3]
        s0, s1, s2, s3 = s0 + w0, s1 + w1, s2 + w2, s3 + w3
        if item < size:
            taken = int(links_per_span * max(w0, w1, w2, w3) + 0.5)
            ends[n] = min(starts[item] + taken, starts[item + 1])
            link_count += ends[n] - starts[item]
            for link in range(np.uint64(starts[item]), np.uint64(ends[n])):
                at, strength = 4 * np.int64(np.uint32(linked[link])), strengths[link]
                t0, t1, t2, t3 = totals[at], totals[at + 1], totals[at + 2], totals[at + 3]
                totals[at], totals[at + 1] = t0 + w0 * strength, t1 + w1 * strength
                totals[at + 2], totals[at + 3] = t2 + w2 * strength, t3 + w3 * strength
    for item in history:
        if item < size:
            totals[4 * item + ALL] = totals[4 * item + UNLIKED] = 0

    # Collect the sums by whichever walk is shorter: over the links again, or over the catalogue.
    rows, count = np.empty(min(link_count, size), np.int32), 0
    if link_count < size:
        for n, item in enumerate(history):
            if item < size:
                for link in range(np.uint64(starts[item]), np.uint64(ends[n])):
                    rows[np.uint64(count)] = linked[link]
                    count += 1
    else:
        for row in range(size):
            rows[row] = row
    sums, count = np.empty(4 * len(rows), np.float32), 0
    p0 = p1 = p2 = p3 = np.float32(1e-9)
    for n in range(len(rows)):
        row = rows[np.uint32(count)] = rows[n]
        at, to = 4 * np.int64(np.uint32(row)), 4 * np.int64(np.uint32(count))
        t0, t1, t2, t3 = totals[at], totals[at + 1], totals[at + 2], totals[at + 3]
        totals[at] = totals[at + 1] = totals[at + 2] = totals[at + 3] = 0
        sums[to], sums[to + 1], sums[to + 2], sums[to + 3] = t0, t1, t2, t3
        count += (t2 != 0) | (t3 != 0)
    for n in range(count):
        p0, p1 = max(p0, sums[4 * n]), max(p1, sums[4 * n + 1])
        p2, p3 = max(p2, sums[4 * n + 2]), max(p3, sums[4 * n + 3])
    units = np.array([s0 / p0, s1 / p1, s2 / p2, s3 / p3], np.float32)
    return rows[:count], sums[: 4 * count].reshape(count, 4), units


@kernel
def _fill_columns(
    columns: Floats,
    items: Ints,
    linked: Ints,
    sums: Floats,
    units: Floats,
    places: Ints,
) -> None:
    """Roots even out the sums' long tails. `places` is scratch space."""
    for n, item in enumerate(items):
        places[item] = n + 1
        for column in range(len(columns)):
            columns[column, n] = 0
    for n, item in enumerate(linked):
        if places[item]:
            for span in range(len(SPANS)):
                root = np.copysign(np.sqrt(abs(sums[n, span])), sums[n, span])
                columns[span, places[item] - 1] = max(root * np.sqrt(units[span]), -1)
                columns[len(SPANS) + span, places[item] - 1] = root
    for item in items:
        places[item] = 0


@kernel
def _strengths(
    sources: Ints, items: Ints, starts: Longs, linked: Ints, strengths: Floats, places: Ints
) -> Floats:
    found = np.zeros((len(items), len(sources)), np.float32)
    for n, item in enumerate(items):
        places[item] = n + 1
    for n, source in enumerate(sources):
        if source + 1 < len(starts):
            for link in range(starts[source], starts[source + 1]):
                place = places[linked[link]]
                if place > 0:
                    found[place - 1, n] = strengths[link] / (abs(strengths[starts[source]]) + 1e-20)
    for item in items:
        places[item] = 0
    return found
