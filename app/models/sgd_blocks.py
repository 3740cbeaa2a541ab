"""Ratings dealt into a grid of blocks, so that threads can learn from them without locks.

Users and items are each cut into ranges with equal numbers of ratings. The blocks of one
diagonal share no user and no item. The grid follows from the data, never from the thread count.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.arrays import Floats, Ints, Kinds, Longs
from app.data.feedback import TrainingData
from app.scoring.jit import in_parallel, kernel

# Smaller blocks would fit the caches better, but threads would wait for each other more often.
LEAST_BLOCK_ROWS = 40_000
MOST_SIDE = 64
ROW = np.dtype([("user", np.uint32), ("item", np.uint32), ("target", np.float32)])
Rows = NDArray[np.void]


class Blocks(NamedTuple):
    """Block `a, b` is `rows[starts[a, b] : ends[a, b]]`. `sources` are the rows' old places."""

    rows: Rows
    sources: NDArray[np.uint32]
    starts: Longs
    ends: Longs

    def hold_out(self, share: float) -> tuple["Blocks", "Blocks"]:
        """Splits a share off the end of each block."""
        cuts = self.ends - ((self.ends - self.starts) * share).astype(np.int64)
        return self._replace(ends=cuts), self._replace(starts=cuts)

    def plan(self, length: int, rng: np.random.Generator | None) -> tuple[Longs, Longs]:
        """An epoch's order: the start and end of runs of up to `length` rows, and their edges.

        In turn `t`, user range `a` takes the runs from `edges[t * side + a]` to the next edge.
        An `rng` shuffles the diagonals, and the runs of each block.
        """
        side = np.arange(len(self.starts))
        shifts = rng.permutation(side) if rng else side
        places = side, (side + shifts[:, None]) % len(side)
        starts, ends = self.starts[places].ravel(), self.ends[places].ravel()
        edges = np.cumsum(np.append(0, -((starts - ends) // length)))
        block = np.repeat(np.arange(len(starts)), np.diff(edges))
        order = np.argsort(block + rng.random(len(block))) if rng else np.arange(len(block))
        firsts = starts[block] + (order - edges[block]) * length
        return np.column_stack([firsts, np.minimum(firsts + length, ends[block])]), edges

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())


def deal(
    ratings: TrainingData, targets: Floats, item_counts: Longs, rng: np.random.Generator | None
) -> Blocks:
    """The rows of each block are shuffled if there is an `rng`."""
    count, side = len(ratings), 1
    while side < MOST_SIDE and count >= LEAST_BLOCK_ROWS * (2 * side) ** 2:
        side *= 2
    item_ranges = ((np.cumsum(item_counts) - item_counts) * side // count).astype(np.uint8)
    firsts = np.searchsorted(ratings.users, ratings.users[np.arange(side) * count // side])
    edges = [*firsts.tolist(), count]
    seeds = rng.integers(1, 2**63, side).tolist() if rng else [0] * side
    starts, ends = np.zeros((2, side, side), np.int64)
    blocks = Blocks(np.empty(count, ROW), np.empty(count, np.uint32), starts, ends)

    def fill(stripe: int) -> None:
        first, last = edges[stripe : stripe + 2]
        sources = blocks.sources
        _place(
            ratings.items,
            item_ranges,
            first,
            last,
            seeds[stripe],
            sources,
            starts[stripe],
            ends[stripe],
        )
        _gather(ratings.users, ratings.items, targets, sources[first:last], blocks.rows[first:last])

    in_parallel(fill, range(side))
    return blocks


@kernel
def _place(
    items: Ints,
    item_ranges: Kinds,
    first: int,
    last: int,
    seed: int,
    sources: NDArray[np.uint32],
    starts: Longs,
    ends: Longs,
) -> None:
    """A counting sort by item range, with an inside-out Fisher-Yates shuffle unless `seed` is 0."""
    for row in range(first, last):
        ends[item_ranges[items[row]]] += 1
    start = first
    for block in range(len(starts)):
        size = ends[block]
        starts[block] = ends[block] = start
        start += size
    for row in range(first, last):
        block = item_ranges[items[row]]
        place = end = ends[block]
        if seed:
            seed = seed * 6364136223846793005 + 1442695040888963407 | 1
            place = starts[block] + ((seed >> 33 & 0x7FFFFFFF) * (end - starts[block] + 1) >> 31)
        sources[end] = sources[place]
        sources[place] = row
        ends[block] = end + 1


@kernel
def _gather(
    users: Ints, items: Ints, targets: Floats, sources: NDArray[np.uint32], rows: Rows
) -> None:
    for n in range(len(rows)):
        row, source = rows[n], sources[n]
        row["user"], row["item"], row["target"] = users[source], items[source], targets[source]
