"""The inner loop of every SGD model."""

from typing import NamedTuple

import numpy as np
from numba import carray

from app.data.arrays import Floats, Ints, Longs
from app.models.sgd_blocks import Batches
from app.scoring.jit import kernel
from app.scoring.lanes import LANES, add_scaled, load, prefetch, registers, store, total, zeros

# The columns of `Side.terms`. A pull is the share that one rating's penalty takes away.
BIAS, RATE, PULL, BIAS_PULL = range(4)
SLOPE_STRICTNESS = np.float32(3)  # a user's drift has this many times their penalty
_ROWS_AHEAD, _BATCHES_AHEAD = 16, 4  # between asking memory for a vector and using it
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-20)


class Side(NamedTuple):
    """What is learned about each user, or each item, and the size of its steps."""

    vectors: Floats
    terms: Floats


class Drift(NamedTuple):
    """What changes with time. `slopes` are the users' change for each unit of `offsets`.

    `offsets` and `slots` have a line for each rating. Its two slots, one for the item's period
    and one for the user's day, are rows of `effects`, which holds a bias and its penalty.
    """

    slopes: Side
    offsets: Floats
    slots: Ints
    effects: Floats


@kernel
def descend(
    batches: Batches,
    runs: Longs,
    squares: Floats,
    users: Side,
    items: Side,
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
            most_rate = _ONE / (_ONE + total(lengths)) if capped else _ONE / _TINY
            bias_gradient = slope_bias_gradient = _ZERO
            for n in range(size):
                row = start + n
                item, error = np.uint32(rated[row]), errors[n]
                item_rate, pull = min(item_terms[item, RATE], most_rate), item_terms[item, PULL]
                for k in range(0, width, LANES):
                    p, q = load(vector, 0, k), load(item_vectors, item, k)
                    store(gradient, 0, k, add_scaled(load(gradient, 0, k), error, q))
                    if drift is not None:
                        p = add_scaled(p, drift.offsets[row], load(slope, 0, k))
                        summed = load(slope_gradient, 0, k)
                        store(
                            slope_gradient, 0, k, add_scaled(summed, error * drift.offsets[row], q)
                        )
                    q = add_scaled(add_scaled(q, -pull, q), item_rate * error, p)
                    store(item_vectors, item, k, q)
                if biased:
                    bias_gradient += error
                    pulled = item_terms[item, BIAS_PULL] * item_terms[item, BIAS]
                    item_terms[item, BIAS] += item_rate * error - pulled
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
            pull, bias_pull = count * user_terms[user, PULL], count * user_terms[user, BIAS_PULL]
            for k in range(0, width, LANES):
                p = away = load(vector, 0, k)
                if centres is not None:
                    away = add_scaled(p, -1, load(centres, user, k))
                p = add_scaled(add_scaled(p, -min(pull, _ONE), away), rate, load(gradient, 0, k))
                store(user_vectors, user, k, p)
                if drift is not None:
                    p = load(slope, 0, k)
                    p = add_scaled(p, -min(SLOPE_STRICTNESS * pull, _ONE), p)
                    store(
                        drift.slopes.vectors,
                        user,
                        k,
                        add_scaled(p, rate, load(slope_gradient, 0, k)),
                    )
            user_terms[user, BIAS] += rate * bias_gradient - min(bias_pull, _ONE) * bias
            if drift is not None:
                pulled = min(SLOPE_STRICTNESS * bias_pull, _ONE) * drift.slopes.terms[user, BIAS]
                drift.slopes.terms[user, BIAS] += rate * slope_bias_gradient - pulled
