"""Links between items: a ridge regression among the most used, and neighbours for the rest."""

from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from app.data.aliases import Floats, Ints, Longs
from app.kernels.jit import in_parallel, kernel, thread_count
from app.lists.signals.weights import Signals

# The constants of this file, those within formulas too, are guesses.
HEAD_LINKS = 320
MAX_NEIGHBOURS, MIN_NEIGHBOURS, ALL_NEIGHBOURS = 50, 10, 16_000_000
NEIGHBOUR_SHRINKAGE = 20.0  # in users: a few that two rare items share prove little
SEQUENCE_REACH = 20.0  # a later item counts less by a factor of e over this many items


def head_size(rows: int) -> int:
    """Grows with the cube root of the data, so that the dense inverse stays linear in it."""
    return int(np.clip(25 * rows ** (1 / 3), 2500, 8000))


class Cooccurrence:
    """How often items share a user (`G = XᵀX`), and how often one soon follows another (`Q`).

    Both are dense within the head. Other pairs are kept only for each item's nearest neighbours.
    """

    def __init__(self, signals: Signals, matrix: "sp.csr_array[np.float32]") -> None:
        """`matrix` is `X`: users by items, positive, with its entries in the signals' order."""
        count = matrix.shape[1]
        self.squares = np.bincount(matrix.indices, matrix.data**2, count).astype(np.float32)
        used = min(int(np.count_nonzero(self.squares)), head_size(matrix.nnz))
        self.head = np.sort(np.argsort(-self.squares, kind="stable")[:used]).astype(np.int32)
        places = np.full(count, -1, np.int32)
        places[self.head] = np.arange(used)

        width = int(np.clip(ALL_NEIGHBOURS // max(count, 1), MIN_NEIGHBOURS, MAX_NEIGHBOURS))
        self.together, self.following = np.zeros((2, used, used), np.float32)
        self.neighbours = np.zeros((count, width), np.int32)
        self.neighbour_counts = np.zeros((2, count, width), np.float32)
        entries = np.arange(matrix.nnz, dtype=np.int32)
        by_item = sp.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape).tocsc()
        self.closeness = (self.squares + NEIGHBOUR_SHRINKAGE) ** -0.5
        decay = np.exp(-np.arange(4 * SEQUENCE_REACH, dtype=np.float32) / SEQUENCE_REACH)
        columns = by_item.indptr.astype(np.int64), by_item.indices, by_item.data
        shares = 4 * thread_count()

        def count_pairs(share: int) -> None:
            _count_pairs(
                np.arange(share, count, shares),
                columns,
                (signals.starts, signals.items, matrix.data, signals.ages),
                (places, self.closeness, decay),
                (self.together, self.following, self.neighbours, self.neighbour_counts),
            )

        in_parallel(count_pairs, range(shares))
        pairs = self.together.sum(dtype=np.float64) - self.squares[self.head].sum(dtype=np.float64)
        ordered_pairs = self.following.sum(dtype=np.float64)
        self.is_ordered = bool(ordered_pairs > 0)
        # Q counts only pairs that are close in time. This brings it to the size of G.
        self.order_gain = float(max(pairs / ordered_pairs, 1)) if self.is_ordered else 0.0


class Ridge:
    """Links for one penalty. They predict a mix of G and Q, of which `sequence` is Q's share."""

    def __init__(self, pairs: Cooccurrence, penalty: float) -> None:
        self.pairs, self.penalty = pairs, penalty
        self._heads: dict[float, sp.csr_array[np.float32]] = {}

    def links(self, sequence: float, tail: float) -> "sp.csr_array[np.float32]":
        if sequence not in self._heads:
            self._heads[sequence] = self._head_links(sequence)
        return self._heads[sequence] + self._tail_links(sequence, tail)

    def _head_links(self, sequence: float) -> "sp.csr_array[np.float32]":
        """The strongest entries of the `B` that minimises `|Y - X B|² + penalty |B|²`.

        Its diagonal is held at zero, so that no item predicts itself.
        """
        head, count, inverse = self.pairs.head, len(self.pairs.squares), self._inverse
        scales = np.float32(sequence - 1) / np.diag(inverse)
        onward = self._onward if sequence and self.pairs.is_ordered else None
        width = min(HEAD_LINKS, len(head))

        def strongest(start: int) -> tuple[Ints, Floats]:
            rows = slice(start, start + 128)
            weights = inverse[rows] * scales
            if onward is not None:
                weights += sequence * self.pairs.order_gain * onward[rows]
            np.fill_diagonal(weights[:, rows], 0)
            places = np.argpartition(-np.abs(weights), width - 1)[:, :width]
            return head[places].ravel(), np.take_along_axis(weights, places, 1).ravel()

        items, weights = zip(*in_parallel(strongest, range(0, len(head), 128)), strict=True)
        starts = np.searchsorted(head, np.arange(count + 1)).astype(np.int32) * width
        entries = np.concatenate(weights), np.concatenate(items), starts
        return sp.csr_array(entries, (count, count))

    def _tail_links(self, sequence: float, scale: float) -> "sp.csr_array[np.float32]":
        """Each neighbour's own ridge weight, damped where several would predict the same users."""
        neighbours, squares = self.pairs.neighbours, self.pairs.squares
        together, following = self.pairs.neighbour_counts
        weights = (1 - sequence) * together + sequence * self.pairs.order_gain * following
        weights /= squares[:, None] + self.penalty
        count, width = neighbours.shape
        starts = np.arange(count + 1, dtype=np.int32) * width
        entries = weights.ravel(), neighbours.ravel(), starts
        links: sp.csr_array[np.float32] = sp.csr_array(entries, (count, count))
        damping = scale * squares / (squares + links.T @ squares + 1e-9)
        links.data *= damping[links.indices]
        return links

    @cached_property
    def _inverse(self) -> Floats:
        matrix = self.pairs.together.copy()
        matrix[np.diag_indices_from(matrix)] += self.penalty
        inverse: Floats = scipy.linalg.inv(matrix.T, overwrite_a=True, assume_a="pos").T
        return inverse

    @cached_property
    def _onward(self) -> Floats:
        weights: Floats = self._inverse @ self.pairs.following
        weights -= self._inverse * np.divide(weights.diagonal(), self._inverse.diagonal())
        return weights


@kernel
def _count_pairs(
    sources: Longs,
    by_item: tuple[Longs, Ints, Ints],
    by_user: tuple[Longs, Ints, Floats, Floats],
    terms: tuple[Ints, Floats, Floats],
    results: tuple[Floats, Floats, Ints, Floats],
) -> None:
    """Fills the rows of `sources`. `entries` leads from a row of `by_item` to one of `by_user`."""
    item_starts, users, entries = by_item
    user_starts, items, weights, ages = by_user
    places, closeness, decay = terms
    head_together, head_following, neighbours, neighbour_counts = results
    together, following = np.zeros(len(places), np.float32), np.zeros(len(places), np.float32)
    met, best = np.empty(len(places), np.int32), np.zeros(neighbours.shape[1], np.float32)
    for source in sources:
        count = 0
        for n in range(item_starts[source], item_starts[source + 1]):
            entry, start = entries[n], user_starts[users[n]]
            weight = weights[entry]
            for other in range(np.uint64(start), np.uint64(user_starts[users[n] + 1])):
                item = np.uint32(items[other])
                if together[item] == 0:
                    met[count] = item
                    count += 1
                together[item] += weight * weights[other]
            if ages[start] < ages[entry]:
                for later in range(entry - 1, start - 1, -1):
                    gap = int(ages[entry] - ages[later])
                    if gap >= len(decay):
                        break
                    if gap:
                        following[items[later]] += weight * weights[later] * decay[gap]

        nearest = neighbours[source]
        for rank in range(len(best)):
            nearest[rank], best[rank] = source, 0
        for item in met[:count]:
            score = (together[item] + following[item]) * closeness[item]
            if places[source] >= 0 and places[item] >= 0:
                head_together[places[source], places[item]] = together[item]
                head_following[places[source], places[item]] = following[item]
            elif score > best[-1] and item != source:
                rank = len(best) - 1
                while rank and score > best[rank - 1]:
                    nearest[rank], best[rank] = nearest[rank - 1], best[rank - 1]
                    rank -= 1
                nearest[rank], best[rank] = item, score
        together[source] = 0
        for rank, item in enumerate(nearest):
            neighbour_counts[0, source, rank] = together[item]
            neighbour_counts[1, source, rank] = following[item]
        for item in met[:count]:
            together[item] = following[item] = 0
