"""The inner loops of the Gibbs sampler. Standard normal `noise` comes in as arrays.

Draws are overrelaxed (Adler 1981): each lands across its conditional mean from the last, by the
share `reflection`. That keeps the distribution, and explores it in fewer sweeps.
"""

import numpy as np

from app.data.arrays import Floats, Ints
from app.scoring.jit import kernel
from app.scoring.lanes import LANES, add_scaled, load, store, total, zeros
from app.scoring.solve import accumulate, backward, cholesky, forward


@kernel
def draw_vectors(
    vectors: Floats,
    means: Floats,
    squares: Floats,
    residuals: Floats,
    trust: Floats,
    starts: Ints,
    noise: Floats,
    precisions: Floats,
    matrix: Floats,
    others: Ints,
    values: Floats,
    other_factors: Floats,
    other_biases: Floats,
    other_trust: Floats,
    reflection: float,
) -> None:
    """Draws each row's vector given the other side's, around the mean that it puts in `means`.

    `squares`, unless empty, gets each row's sum of squared errors. `matrix` is scratch space.
    """
    size = len(precisions)
    longest = 0
    for row in range(len(vectors)):
        longest = max(longest, starts[row + 1] - starts[row])
    weights, targets = np.empty(longest, np.float32), np.empty(longest, np.float32)
    step = np.empty(size, np.float32)
    kept, fresh = np.float32(-reflection), np.float32(np.sqrt(1 - reflection**2))
    for row in range(len(vectors)):
        rated = others[starts[row] : starts[row + 1]]
        ratings = values[starts[row] : starts[row + 1]]
        for n in range(len(rated)):
            other = np.uint32(rated[n])
            weights[n] = trust[row] * other_trust[other]
            targets[n] = weights[n] * (ratings[n] - other_biases[other])
        mean = means[row]
        for i in range(size):
            for j in range(0, size, LANES):
                store(matrix, i, j, zeros())
            matrix[i, i] = precisions[i]
            mean[i] = precisions[i] * (vectors[row, i] - residuals[row, i])
            step[i] = noise[row, i]
        accumulate(matrix, mean, other_factors, rated, weights, targets)
        cholesky(matrix)
        forward(matrix, mean)
        backward(matrix, mean)
        backward(matrix, step)
        for i in range(size):
            drawn = mean[i] + kept * (vectors[row, i] - mean[i]) + fresh * step[i]
            residuals[row, i] += drawn - vectors[row, i]
            vectors[row, i] = drawn
        if len(squares):
            summed = np.float32(0)
            for n in range(len(rated)):
                products = zeros()
                for j in range(0, size, LANES):
                    z = load(other_factors, rated[n], j)
                    products = add_scaled(products, z, load(vectors, row, j))
                summed += (ratings[n] - other_biases[np.uint32(rated[n])] - total(products)) ** 2
            squares[row] = summed


@kernel
def draw_effects(
    effects: Floats,
    residuals: Floats,
    starts: Ints,
    members: Ints,
    weights: Floats,
    penalties: Floats,
    noise: Floats,
    reflection: float,
) -> None:
    """Draws each feature's effect on the rows that have it, in turn, and keeps `residuals` up.

    `penalties` are the effects' precisions over the residuals', and `noise` has the residuals'.
    """
    size = len(penalties)
    change = np.empty(size, np.float32)
    kept, fresh = np.float32(-reflection), np.float32(np.sqrt(1 - reflection**2))
    for feature in range(len(effects)):
        rows = members[starts[feature] : starts[feature + 1]]
        mass = np.float32(0)
        for j in range(0, size, LANES):
            sums, mass = zeros(), np.float32(0)
            for row in rows:
                weight = weights[np.uint32(row)]
                sums = add_scaled(sums, weight, load(residuals, row, j))
                mass += weight * weight
            store(change, 0, j, sums)
        for j in range(size):
            old, precision = effects[feature, j], mass + penalties[j]
            mean = (change[j] + mass * old) / precision
            new = mean + kept * (old - mean) + fresh * noise[feature, j] / np.sqrt(precision)
            effects[feature, j], change[j] = new, old - new
        for j in range(0, size, LANES):
            step = load(change, 0, j)
            for row in rows:
                moved = add_scaled(load(residuals, row, j), weights[np.uint32(row)], step)
                store(residuals, row, j, moved)
