"""The weighted ridge solve `(A + Σ w z zᵀ) x = b + Σ t z`, shared by fold-in, ALS and Gibbs.

`z` runs over the rows of `factors` that `rows` names. Only the lower triangle of `A` counts.
"""

import numpy as np

from app.data.arrays import Floats, Ints
from app.scoring.jit import kernel


@kernel
def accumulate(
    matrix: Floats, vector: Floats, factors: Floats, rows: Ints, weights: Floats, targets: Floats
) -> None:
    """Adds `Σ w z zᵀ` to `matrix` and `Σ t z` to `vector`."""
    size = len(vector)
    for n in range(len(rows)):
        z = factors[rows[n]]
        for i in range(size):
            vector[i] += targets[n] * z[i]
            scaled = weights[n] * z[i]
            for j in range(size):
                matrix[i, j] += scaled * z[j]


@kernel
def cholesky(matrix: Floats) -> None:
    """Overwrites the lower triangle with `L`, where `L Lᵀ` is the matrix."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest / matrix[j, j] if j < i else np.sqrt(max(rest, np.float32(1e-6)))


@kernel
def forward(lower: Floats, vector: Floats) -> None:
    """Overwrites `vector` with `L⁻¹ vector`."""
    for i in range(len(vector)):
        rest = vector[i]
        for k in range(i):
            rest -= lower[i, k] * vector[k]
        vector[i] = rest / lower[i, i]


@kernel
def backward(lower: Floats, vector: Floats) -> None:
    """Overwrites `vector` with `L⁻ᵀ vector`."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        solved = vector[i]
        for k in range(i):
            vector[k] -= lower[i, k] * solved


@kernel
def solve(
    matrix: Floats, vector: Floats, factors: Floats, rows: Ints, weights: Floats, targets: Floats
) -> None:
    """Takes `A` and `b`, and leaves the Cholesky factor and `x` in their place."""
    accumulate(matrix, vector, factors, rows, weights, targets)
    cholesky(matrix)
    forward(matrix, vector)
    backward(matrix, vector)
