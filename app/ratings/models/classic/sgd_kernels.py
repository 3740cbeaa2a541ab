"""The inner loops of SGD: cutting ratings into blocks, and taking the steps.

Users and items are each cut into ranges with equal numbers of ratings, which gives a grid of
blocks. Those of one diagonal share no user and no item, so threads can learn from them without
locks. The grid follows from the data, never from the thread count. Within a block, each user's
ratings are cut into batches.
"""

from typing import NamedTuple

import numpy as np
from numba import carray

from app.data.aliases import Floats, Ints, Kinds, Longs, Mask
from app.data.feedback import TrainingData
from app.kernels.jit import in_parallel, kernel
from app.kernels.simd import LANES, add_scaled, load, prefetch, registers, store, total, zeros

# The sizes below are guesses. They change the speed, and the order of the steps.
# More blocks would keep more threads busy, but make them wait more often, and batches shorter.
MIN_BLOCK_ROWS = 100_000
MIN_MEAN_BATCH = 4
MAX_SIDE = 8
# Batches are shuffled in short runs, so that memory is still read in sequence.
MAX_RUN_BATCHES = 128
MIN_RUNS = 512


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

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple[Blocks, Blocks]:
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
        length = min(MAX_RUN_BATCHES, -(-len(self.batches.users) // MIN_RUNS))
        edges = np.cumsum(np.append(0, -((starts - ends) // length)))
        block = np.repeat(np.arange(len(starts)), np.diff(edges))
        order = np.argsort(block + rng.random(len(block))) if rng else np.arange(len(block))
        firsts = starts[block] + (order - edges[block]) * length
        return np.column_stack([firsts, np.minimum(firsts + length, ends[block])]), edges


def partition(
    ratings: TrainingData,
    targets: Floats,
    item_counts: Longs,
    batch_size: int,
    rng: np.random.Generator | None,
) -> Blocks:
    """Each user's ratings are shuffled if there is an `rng`."""
    count, side = len(ratings), 1
    max_side = np.clip(count // ratings.user_count // MIN_MEAN_BATCH, 2, MAX_SIDE)
    while 2 * side <= max_side and count >= MIN_BLOCK_ROWS * (2 * side) ** 2:
        side *= 2
    item_ranges = ((np.cumsum(item_counts) - item_counts) * side // count).astype(np.uint8)
    user_edges = np.append(ratings.users[np.arange(side) * count // side], ratings.user_count)
    seeds = rng.integers(1, 2**63, side).tolist() if rng else [0] * side
    sources, opens = np.empty(count, np.int32), np.zeros(count, np.bool_)
    items, ordered_targets = np.empty_like(ratings.items), np.empty_like(targets)
    row_edges = np.zeros((side, side + 1), np.int64)

    def fill(stripe: int) -> None:
        starts = ratings.user_starts[user_edges[stripe] : user_edges[stripe + 1] + 1]
        places = row_edges[stripe], sources, opens
        _place(starts, ratings.items, item_ranges, batch_size, seeds[stripe], *places)
        rows = slice(starts[0], starts[-1])
        ratings.items.take(sources[rows], out=items[rows], mode="clip")  # which needs no buffer
        targets.take(sources[rows], out=ordered_targets[rows], mode="clip")

    in_parallel(fill, range(side))
    cuts = np.append(np.flatnonzero(opens), count).astype(np.int32)
    batches = Batches(
        ratings.users[sources[cuts[:-1]]], cuts[:-1], cuts[1:], items, ordered_targets
    )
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


# The columns of `Embeddings.terms`. A shrink is the share that one rating's penalty takes away.
BIAS, RATE, SHRINK, BIAS_SHRINK = range(4)
SLOPE_PENALTY_FACTOR = np.float32(3)  # on the penalty of a user's drift; a guess
_ROWS_AHEAD, _BATCHES_AHEAD = 16, 4  # between asking memory for a vector and using it
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-20)


class Embeddings(NamedTuple):
    """What is learned about each user, or each item, and the size of its steps."""

    vectors: Floats
    terms: Floats


class Drift(NamedTuple):
    """What changes with time. `slopes` are the users' change for each unit of `offsets`.

    `offsets` and `slots` have a line for each rating. Its two slots, one for the item's period
    and one for the user's day, are rows of `effects`, which holds a bias and its penalty.
    """

    slopes: Embeddings
    offsets: Floats
    slots: Ints
    effects: Floats


@kernel
def descend(
    batches: Batches,
    runs: Longs,
    squares: Floats,
    users: Embeddings,
    items: Embeddings,
    centres: Floats | None,
    drift: Drift | None,
    columns: tuple[int, ...],
    batch_size: int,
    biased: bool,
    capped: bool,
    learn: bool,
) -> None:
    """Steps through runs of batches, and leaves each run's sum of squared errors in `squares`.

    All the errors of a batch are found first. Then each of its items takes a step, and its user
    takes the sum of theirs, shortened so as not to overshoot. If `capped`, nor do the items'.
    The penalty pulls users' vectors to their `centres`, and all else to zero.

    `columns` has an entry for each `LANES` columns. A tuple's length is known when compiling, so
    the loops over a vector unroll, and the user's stays in registers.
    """
    batch_users, starts, ends, rated, targets = batches
    user_vectors, user_terms = users
    item_vectors, item_terms = items
    width = len(columns) * LANES
    # These let the compiler drop its checks for the end of a row.
    assert user_vectors.shape[1] == item_vectors.shape[1] == width
    assert user_terms.shape[1] == item_terms.shape[1] == 4
    vector, gradient = carray(registers(columns), width), carray(registers(columns), width)
    slope, slope_gradient = carray(registers(columns), width), carray(registers(columns), width)
    errors = np.empty(batch_size, np.float32)

    for run in range(len(runs)):
        squares[run] = 0
        for batch in range(runs[run, 0], runs[run, 1]):
            user, start = np.uint32(batch_users[batch]), np.uint64(starts[batch])
            size = np.uint64(ends[batch]) - start
            soon = batch_users[min(batch + _BATCHES_AHEAD, len(batch_users) - 1)]
            prefetch(user_terms, soon, 0)
            lengths = zeros()
            for k in range(0, width, LANES):
                prefetch(user_vectors, soon, k)
                p = load(user_vectors, user, k)
                store(vector, 0, k, p)
                store(gradient, 0, k, zeros())
                lengths = add_scaled(lengths, p, p)
                if drift is not None:
                    store(slope, 0, k, load(drift.slopes.vectors, user, k))
                    store(slope_gradient, 0, k, zeros())

            bias, squared = user_terms[user, BIAS], _ZERO
            for n in range(size):
                row = start + n
                item = np.uint32(rated[row])
                soon = rated[min(row + np.uint64(_ROWS_AHEAD), np.uint64(len(rated) - 1))]
                prefetch(item_terms, soon, 0)
                error, products = targets[row] - bias - item_terms[item, BIAS], zeros()
                for k in range(0, width, LANES):
                    prefetch(item_vectors, soon, k)
                    p = load(vector, 0, k)
                    if drift is not None:
                        p = add_scaled(p, drift.offsets[row], load(slope, 0, k))
                    products = add_scaled(products, p, load(item_vectors, item, k))
                if drift is not None:
                    error -= drift.offsets[row] * drift.slopes.terms[user, BIAS]
                    for slot in range(2):
                        error -= drift.effects[drift.slots[row, slot], 0]
                errors[n] = error = error - total(products)
                squared += error * error
            squares[run] += squared
            if not learn:
                continue

            rate, count = user_terms[user, RATE], np.float32(size)
            max_rate = _ONE / (_ONE + total(lengths)) if capped else _ONE / _TINY
            bias_gradient = slope_bias_gradient = _ZERO
            for n in range(size):
                row = start + n
                item, error = np.uint32(rated[row]), errors[n]
                item_rate, shrink = min(item_terms[item, RATE], max_rate), item_terms[item, SHRINK]
                for k in range(0, width, LANES):
                    p, q = load(vector, 0, k), load(item_vectors, item, k)
                    store(gradient, 0, k, add_scaled(load(gradient, 0, k), error, q))
                    if drift is not None:
                        p = add_scaled(p, drift.offsets[row], load(slope, 0, k))
                        summed = load(slope_gradient, 0, k)
                        store(
                            slope_gradient, 0, k, add_scaled(summed, error * drift.offsets[row], q)
                        )
                    q = add_scaled(add_scaled(q, -shrink, q), item_rate * error, p)
                    store(item_vectors, item, k, q)
                if biased:
                    bias_gradient += error
                    shrunk = item_terms[item, BIAS_SHRINK] * item_terms[item, BIAS]
                    item_terms[item, BIAS] += item_rate * error - shrunk
                if drift is not None:
                    slope_bias_gradient += error * drift.offsets[row]
                    # Dividing cannot overshoot, even if the whole batch is of one day.
                    for slot, step in enumerate((item_rate, rate / (_ONE + rate * count))):
                        effect = drift.slots[row, slot]
                        drift.effects[effect, 0] += step * error
                        drift.effects[effect, 0] /= _ONE + step * drift.effects[effect, 1]

            lengths = zeros()
            for k in range(0, width, LANES):
                lengths = add_scaled(lengths, load(gradient, 0, k), load(gradient, 0, k))
                if drift is not None:
                    summed = load(slope_gradient, 0, k)
                    lengths = add_scaled(lengths, summed, summed)
            steepness = total(lengths) + bias_gradient**2 + slope_bias_gradient**2
            rate /= _ONE + rate * steepness / (squared + _TINY)
            shrink, bias_shrink = (
                count * user_terms[user, SHRINK],
                count * user_terms[user, BIAS_SHRINK],
            )
            for k in range(0, width, LANES):
                p = away = load(vector, 0, k)
                if centres is not None:
                    away = add_scaled(p, -1, load(centres, user, k))
                p = add_scaled(add_scaled(p, -min(shrink, _ONE), away), rate, load(gradient, 0, k))
                store(user_vectors, user, k, p)
                if drift is not None:
                    p = load(slope, 0, k)
                    p = add_scaled(p, -min(SLOPE_PENALTY_FACTOR * shrink, _ONE), p)
                    store(
                        drift.slopes.vectors,
                        user,
                        k,
                        add_scaled(p, rate, load(slope_gradient, 0, k)),
                    )
            user_terms[user, BIAS] += rate * bias_gradient - min(bias_shrink, _ONE) * bias
            if drift is not None:
                shrunk = (
                    min(SLOPE_PENALTY_FACTOR * bias_shrink, _ONE) * drift.slopes.terms[user, BIAS]
                )
                drift.slopes.terms[user, BIAS] += rate * slope_bias_gradient - shrunk
