"""The inner loop of every SGD model."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.data.arrays import Floats, Ints, Longs
from app.models.sgd_blocks import Rows
from app.scoring.jit import kernel
from app.scoring.lanes import LANES, add_scaled, intrinsic, load, store, total, zeros

# The columns of `Side.terms`. What is kept is the share that a step's penalty leaves.
BIAS, RATE, KEPT, BIAS_KEPT = range(4)
_AHEAD = 24  # rows between asking memory for a vector and using it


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


def padded_zeros(rows: int, columns: int) -> Floats:
    """A matrix whose rows are whole lanes, and start on a cache line."""
    width = -(-columns // LANES) * LANES
    room = np.zeros(rows * width + LANES, np.float32)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + rows * width].reshape(rows, width)


@intrinsic
def _prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Starts to bring an element into the cache, which halves the time on large data."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = context.make_array(matrix)(context, builder, arguments[0])
        address = cgutils.get_item_pointer(context, builder, matrix, parts, arguments[1:])
        values = address, *map(ir.IntType(32), (1, 3, 1))  # to write, in the nearest data cache
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), values
        )

    return types.void(matrix, types.intp, types.intp), build


@kernel
def descend(
    rows: Rows,
    runs: Longs,
    squares: Floats,
    users: Side,
    items: Side,
    centres: Floats | None,
    drift: Drift | None,
    columns: tuple[int, ...],
    batch_size: int,
    most_error: np.float32,
    biased: bool,
    learn: bool,
) -> None:
    """Steps through runs of rows, and leaves each run's sum of squared errors in `squares`.

    All the errors of a batch are found before any of its steps is taken. The penalty pulls
    users' vectors to their `centres`, and all else to zero. `columns` has an entry for each
    `LANES` columns: a tuple's length is known when compiling, which halves the time.
    """
    user_vectors, user_terms = users
    item_vectors, item_terms = items
    width = len(columns) * LANES
    # These let the compiler drop its checks for the end of a row.
    assert user_vectors.shape[1] == item_vectors.shape[1] == width
    assert user_terms.shape[1] == item_terms.shape[1] == 4
    if centres is not None:
        assert centres.shape[1] == width
    errors = np.empty(batch_size, np.float32)
    for run in range(len(runs)):
        summed = np.float32(0)
        for first in range(runs[run, 0], runs[run, 1], batch_size):
            size = min(batch_size, runs[run, 1] - first)
            for n in range(size):
                at = np.uint64(first + n)
                user, item = rows[at]["user"], rows[at]["item"]
                soon = rows[np.uint64(min(first + n + _AHEAD, len(rows) - 1))]
                _prefetch(user_terms, soon["user"], 0)
                _prefetch(item_terms, soon["item"], 0)
                error = rows[at]["target"] - user_terms[user, BIAS] - item_terms[item, BIAS]
                products = zeros()
                for k in range(0, width, LANES):
                    _prefetch(user_vectors, soon["user"], k)
                    _prefetch(item_vectors, soon["item"], k)
                    if centres is not None:
                        _prefetch(centres, soon["user"], k)
                    p = load(user_vectors, user, k)
                    if drift is not None:
                        _prefetch(drift.slopes.vectors, soon["user"], k)
                        p = add_scaled(p, drift.offsets[at], load(drift.slopes.vectors, user, k))
                    products = add_scaled(products, p, load(item_vectors, item, k))
                if drift is not None:
                    error -= drift.offsets[at] * drift.slopes.terms[user, BIAS]
                    for slot in range(2):
                        error -= drift.effects[drift.slots[at, slot], 0]
                error -= total(products)
                errors[n] = min(max(error, -most_error), most_error)
                summed += error * error

            for n in range(size if learn else 0):
                at = np.uint64(first + n)
                user, item, error = rows[at]["user"], rows[at]["item"], errors[n]
                user_step, user_kept = user_terms[user, RATE] * error, user_terms[user, KEPT]
                item_step, item_kept = item_terms[item, RATE] * error, item_terms[item, KEPT]
                for k in range(0, width, LANES):
                    p, q = load(user_vectors, user, k), load(item_vectors, item, k)
                    moved = add_scaled(add_scaled(zeros(), user_kept, p), user_step, q)
                    if centres is not None:
                        moved = add_scaled(moved, np.float32(1) - user_kept, load(centres, user, k))
                    store(user_vectors, user, k, moved)
                    if drift is not None:
                        slope, offset = load(drift.slopes.vectors, user, k), drift.offsets[at]
                        moved = add_scaled(zeros(), drift.slopes.terms[user, KEPT], slope)
                        moved = add_scaled(moved, user_step * offset, q)
                        store(drift.slopes.vectors, user, k, moved)
                        p = add_scaled(p, offset, slope)
                    moved = add_scaled(add_scaled(zeros(), item_kept, q), item_step, p)
                    store(item_vectors, item, k, moved)
                if biased:
                    kept = user_terms[user, BIAS_KEPT] * user_terms[user, BIAS]
                    user_terms[user, BIAS] = kept + user_step
                    kept = item_terms[item, BIAS_KEPT] * item_terms[item, BIAS]
                    item_terms[item, BIAS] = kept + item_step
                if drift is not None:
                    kept = drift.slopes.terms[user, BIAS_KEPT] * drift.slopes.terms[user, BIAS]
                    drift.slopes.terms[user, BIAS] = kept + user_step * drift.offsets[at]
                    for slot in range(2):
                        effect = drift.slots[at, slot]
                        rate = user_terms[user, RATE] if slot else item_terms[item, RATE]
                        # Dividing cannot overshoot zero, however large the penalty is.
                        drift.effects[effect, 0] += rate * error
                        drift.effects[effect, 0] /= 1 + rate * drift.effects[effect, 1]
        squares[run] = summed
