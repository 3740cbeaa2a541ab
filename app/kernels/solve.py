"""The weighted ridge solve `(A + Σ w z zᵀ) x = b + Σ t z`, shared by fold-in, ALS and Gibbs.

`z` runs over the rows of `factors` that `rows` names. `A` comes in symmetric, and only its upper
triangle is kept up. Arrays are C-contiguous, and sizes that are multiples of 16 waste nothing.
"""

import numpy as np

from app.data.aliases import Floats, Ints
from app.kernels.jit import kernel
from app.kernels.simd import LANES, add_scaled, element, load, store, total, zeros

_CHUNK = 128  # rows that stay in the nearest cache while every tile reads them
_MIN_PIVOT = np.float32(1e-6)  # keeps a nearly singular matrix from giving NaN


@kernel
def accumulate(
    matrix: Floats, vector: Floats, factors: Floats, rows: Ints, weights: Floats, targets: Floats
) -> None:
    """Adds `Σ w z zᵀ` to `matrix` and `Σ t z` to `vector`."""
    size = len(vector)
    for start in range(0, len(rows), _CHUNK):
        chunk = range(np.uint64(start), np.uint64(min(start + _CHUNK, len(rows))))
        for j in range(0, size, LANES):
            sums = load(vector, 0, j)
            for n in chunk:
                sums = add_scaled(sums, targets[n], load(factors, rows[n], j))
            store(vector, 0, j, sums)

            # Tiles of eight rows stay in registers. Rows that are left over go one at a time.
            end = min(j + LANES, size)
            for i in range(0, end - 7, 8):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zeros()
                for n in chunk:
                    row = rows[n]
                    z = add_scaled(zeros(), weights[n], load(factors, row, j))
                    s0 = add_scaled(s0, element(factors, row, i), z)
                    s1 = add_scaled(s1, element(factors, row, i + 1), z)
                    s2 = add_scaled(s2, element(factors, row, i + 2), z)
                    s3 = add_scaled(s3, element(factors, row, i + 3), z)
                    s4 = add_scaled(s4, element(factors, row, i + 4), z)
                    s5 = add_scaled(s5, element(factors, row, i + 5), z)
                    s6 = add_scaled(s6, element(factors, row, i + 6), z)
                    s7 = add_scaled(s7, element(factors, row, i + 7), z)
                for k, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(matrix, i + k, j, add_scaled(load(matrix, i + k, j), 1, sums))
            for i in range(end - end % 8, end):
                sums = load(matrix, i, j)
                for n in chunk:
                    scale = weights[n] * element(factors, rows[n], i)
                    sums = add_scaled(sums, scale, load(factors, rows[n], j))
                store(matrix, i, j, sums)


@kernel
def cholesky(matrix: Floats) -> None:
    """Overwrites the upper triangle with `Lᵀ`, where `L Lᵀ` is the matrix."""
    size = len(matrix)
    for k in range(size):
        inverse = np.float32(1) / max(element(matrix, k, k), _MIN_PIVOT)
        # From the right, so that the multipliers in row `k` are scaled only after their last use.
        for j in range((size - 1) // LANES * LANES, k // LANES * LANES - 1, -LANES):
            pivots = load(matrix, k, j)
            step = add_scaled(zeros(), -inverse, pivots)
            for i in range(k + 1, min(j + LANES, size)):
                store(matrix, i, j, add_scaled(load(matrix, i, j), element(matrix, k, i), step))
            store(matrix, k, j, add_scaled(zeros(), np.sqrt(inverse), pivots))
        matrix[k, k] = np.float32(1) / np.sqrt(inverse)


@kernel
def forward(factor: Floats, vector: Floats) -> None:
    """Overwrites `vector` with `L⁻¹ vector`."""
    for k in range(len(vector)):
        solved = element(vector, 0, k) / element(factor, k, k)
        for j in range(k // LANES * LANES, len(vector), LANES):
            store(vector, 0, j, add_scaled(load(vector, 0, j), -solved, load(factor, k, j)))
        vector[k] = solved


@kernel
def backward(factor: Floats, vector: Floats) -> None:
    """Overwrites `vector` with `L⁻ᵀ vector`."""
    for k in range(len(vector) - 1, -1, -1):
        solved = element(vector, 0, k) / element(factor, k, k)
        vector[k] = solved
        for i in range(k):
            vector[np.uint64(i)] -= solved * element(factor, i, k)


@kernel
def solve(
    matrix: Floats, vector: Floats, factors: Floats, rows: Ints, weights: Floats, targets: Floats
) -> None:
    """Takes `A` and `b`, and leaves the Cholesky factor and `x` in their place."""
    accumulate(matrix, vector, factors, rows, weights, targets)
    cholesky(matrix)
    forward(matrix, vector)
    backward(matrix, vector)


@kernel
def dot(factors: Floats, row: int, vectors: Floats, other: int) -> np.float32:
    """`factors[row] · vectors[other]`."""
    sums = zeros()
    for j in range(0, factors.shape[1], LANES):
        sums = add_scaled(sums, load(factors, row, j), load(vectors, other, j))
    product: np.float32 = total(sums)
    return product
