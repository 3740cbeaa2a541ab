"""Ratings dealt into a grid of blocks, so that threads can learn from them without locks.

Users and items are each cut into ranges with equal numbers of ratings. The blocks of one
diagonal share no user and no item. The grid follows from the data, never from the thread count.
Within a block, each user's ratings are cut into batches.
"""

from typing import NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints, Kinds, Longs, Mask
from app.data.feedback import TrainingData
from app.scoring.jit import in_parallel, kernel

# More blocks would keep more threads busy, but make them wait more often, and batches shorter.
LEAST_BLOCK_ROWS = 100_000
LEAST_MEAN_BATCH = 4
MOST_SIDE = 8
# Batches are shuffled in short runs, so that memory is still read in sequence.
MOST_RUN_BATCHES = 128
LEAST_RUNS = 512


class Batches(NamedTuple):
    """Batch `b` holds the ratings of `users[b]` from `starts[b]` up to `ends[b]`."""

    users: Ints
    starts: Ints
    ends: Ints
    items: Ints
    targets: Floats


class Blocks(NamedTuple):
    """Block `a, b` is the batches from `edges[a, b]` up to `edges[a, b + 1]`."""

    batches: Batches
    edges: Longs
    sources: Ints  # where each rating was in the data
    size: int  # the ratings in all the batches

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple["Blocks", "Blocks"]:
        """Splits about this share off the ends of the batches, and never all of the first."""
        batches = self.batches
        cuts = batches.ends - rng.binomial(batches.ends - batches.starts, share).astype(np.int32)
        cuts[0] = max(cuts[0], 1)
        held = int((batches.ends - cuts).sum())
        return (
            self._replace(batches=batches._replace(ends=cuts), size=self.size - held),
            self._replace(batches=batches._replace(starts=cuts), size=held),
        )

    def plan(self, rng: np.random.Generator | None) -> tuple[Longs, Longs]:
        """An epoch's order: the start and end of each run of batches, and where blocks begin.

        In turn `t`, user range `a` takes the runs from the second array's `[t * side + a]` up to
        its next entry. An `rng` shuffles the diagonals, and the runs of each block.
        """
        side = np.arange(len(self.edges))
        columns = (side + (rng.permutation(side) if rng else side)[:, None]) % len(side)
        starts, ends = self.edges[side, columns].ravel(), self.edges[side, columns + 1].ravel()
        length = min(MOST_RUN_BATCHES, -(-len(self.batches.users) // LEAST_RUNS))
        edges = np.cumsum(np.append(0, -((starts - ends) // length)))
        block = np.repeat(np.arange(len(starts)), np.diff(edges))
        order = np.argsort(block + rng.random(len(block))) if rng else np.arange(len(block))
        firsts = starts[block] + (order - edges[block]) * length
        return np.column_stack([firsts, np.minimum(firsts + length, ends[block])]), edges


def deal(
    ratings: TrainingData,
    targets: Floats,
    item_counts: Longs,
    batch_size: int,
    rng: np.random.Generator | None,
) -> Blocks:
    """Each user's ratings are shuffled if there is an `rng`."""
    count, side = len(ratings), 1
    most_side = np.clip(count // ratings.user_count // LEAST_MEAN_BATCH, 2, MOST_SIDE)
    while 2 * side <= most_side and count >= LEAST_BLOCK_ROWS * (2 * side) ** 2:
        side *= 2
    item_ranges = ((np.cumsum(item_counts) - item_counts) * side // count).astype(np.uint8)
    user_edges = np.append(ratings.users[np.arange(side) * count // side], ratings.user_count)
    seeds = rng.integers(1, 2**63, side).tolist() if rng else [0] * side
    sources, opens = np.empty(count, np.int32), np.zeros(count, np.bool_)
    items, dealt = np.empty_like(ratings.items), np.empty_like(targets)
    row_edges = np.zeros((side, side + 1), np.int64)

    def fill(stripe: int) -> None:
        starts = ratings.user_starts[user_edges[stripe] : user_edges[stripe + 1] + 1]
        places = row_edges[stripe], sources, opens
        _place(starts, ratings.items, item_ranges, batch_size, seeds[stripe], *places)
        rows = slice(starts[0], starts[-1])
        _gather(sources[rows], ratings.items, targets, items[rows], dealt[rows])

    in_parallel(fill, range(side))
    cuts = np.append(np.flatnonzero(opens), count).astype(np.int32)
    batches = Batches(ratings.users[sources[cuts[:-1]]], cuts[:-1], cuts[1:], items, dealt)
    return Blocks(batches, np.searchsorted(cuts, row_edges), sources, count)


@kernel
def _place(
    user_starts: Longs,
    items: Ints,
    item_ranges: Kinds,
    batch_size: int,
    seed: int,
    edges: Longs,
    sources: Ints,
    opens: Mask,
) -> None:
    """A counting sort by item range. `opens` marks the first rating of each batch."""
    edges[0] = user_starts[0]
    for row in range(np.uint64(user_starts[0]), np.uint64(user_starts[-1])):
        edges[item_ranges[np.uint32(items[row])] + 1] += 1
    for block in range(1, len(edges)):
        edges[block] += edges[block - 1]
    starts, ends = edges.copy(), edges.copy()
    for user in range(len(user_starts) - 1):
        for row in range(np.uint64(user_starts[user]), np.uint64(user_starts[user + 1])):
            block = item_ranges[np.uint32(items[row])]
            place = end = ends[block]
            if seed:  # an inside-out Fisher-Yates shuffle, on a linear congruential generator
                seed = seed * 6364136223846793005 + 1442695040888963407 | 1
                place -= (seed >> 33 & 0x7FFFFFFF) * (end - starts[block] + 1) >> 31
            sources[np.uint64(end)] = sources[np.uint64(place)]
            sources[np.uint64(place)] = row
            ends[block] = end + 1
        for block in range(len(edges) - 1):
            for first in range(starts[block], ends[block], batch_size):
                opens[first] = True
            starts[block] = ends[block]


@kernel
def _gather(sources: Ints, items: Ints, targets: Floats, new_items: Ints, new: Floats) -> None:
    for row, source in enumerate(sources):
        new_items[row], new[row] = items[np.uint32(source)], targets[np.uint32(source)]
