"""The steps of the Gibbs sampler: drawing users' or items' vectors, and the prior over them.

Draws are overrelaxed (Adler 1981): each lands across its conditional mean from the last, by the
share `reflection`. That keeps the distribution, and explores it in fewer sweeps. Kernels get their
standard normal `noise` as arrays.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.data.aliases import Floats, Ints
from app.kernels.jit import in_parallel, kernel
from app.kernels.simd import LANES, add_scaled, aligned, load, store, total, zeros
from app.kernels.solve import accumulate, backward, cholesky, forward

# Variances start from these guesses, which then count as much as `GUESS_WEIGHT` vectors.
BIAS_VARIANCE, BIAS_EFFECT_VARIANCE = 0.1, 0.03
FACTOR_VARIANCE = 0.085  # of the first factor, falling with the root of a factor's number
GUESS_WEIGHT = 4.0
REFLECTION = 0.7  # a guess

# Rows are cut into blocks of about equal work for the threads. Costs are in ratings, and rough.
ROW_COST = 60  # of a row's Cholesky factorisation
BLOCK_COST = 200_000
MAX_BLOCKS = 128


class ColumnPrecisions:
    """The precision of each column of some zero-mean vectors."""

    def __init__(self, size: int, bias_variance: float) -> None:
        self.guess = np.append(bias_variance, FACTOR_VARIANCE / np.sqrt(np.arange(1, size)))
        self.precisions: Floats = (1 / self.guess).astype(np.float32)

    def draw(self, vectors: Floats, rng: np.random.Generator) -> None:
        squares = np.einsum("ij,ij->j", vectors, vectors) + GUESS_WEIGHT * self.guess
        draws = rng.chisquare(len(vectors) + GUESS_WEIGHT, len(squares))
        self.precisions = (draws / squares).astype(np.float32)


class FeatureEffects:
    """Each feature moves the prior mean of the rows that have it, by its effect times their weight.

    Feature `f` has the rows `members[starts[f] : starts[f + 1]]`.
    """

    def __init__(self, starts: Ints, members: Ints, weights: Floats, size: int) -> None:
        self.used = np.flatnonzero(np.diff(starts))
        self.starts = np.unique(starts).astype(np.int32)
        self.members = members.astype(np.int32, copy=False)
        self.weights = weights.astype(np.float32)
        self.effects = np.zeros((len(self.used), size), np.float32)
        self.prior = ColumnPrecisions(size, BIAS_EFFECT_VARIANCE)

    @classmethod
    def from_marks(cls, marks: sp.csr_array[Any], size: int) -> FeatureEffects:
        """From features by rows. A row weighs one over the root of its number of features."""
        counts = np.bincount(marks.indices, minlength=marks.shape[1])
        return cls(marks.indptr, marks.indices, counts.clip(1) ** -0.5, size)

    @classmethod
    def from_amounts(cls, amounts: Floats, size: int) -> FeatureEffects:
        """One feature, of which every row has some amount."""
        everyone = np.arange(len(amounts), dtype=np.int32)
        return cls(np.array([0, len(amounts)]), everyone, amounts, size)

    def draw(self, residuals: Floats, precisions: Floats, rng: np.random.Generator) -> None:
        noise = rng.standard_normal(self.effects.shape, np.float32)
        noise /= np.sqrt(precisions)
        penalties = self.prior.precisions / precisions
        rows = self.starts, self.members, self.weights
        draw_effects(self.effects, residuals, *rows, penalties, noise, REFLECTION)
        self.prior.draw(self.effects, rng)


class SampledVectors:
    """The users' or the items' vectors, each a bias and then factors.

    `residuals` is what the features leave of them, and `means` is what they were last drawn around.
    A rating's precision is the product of its user's and its item's `noise_precisions`.
    """

    def __init__(
        self,
        ratings: sp.csr_array[np.float32],
        features: list[FeatureEffects],
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self.starts = ratings.indptr.astype(np.int32, copy=False)
        self.others = ratings.indices.astype(np.int32, copy=False)
        self.values = ratings.data
        self.counts = np.diff(self.starts)
        self.noise_precisions = np.ones(len(self.counts), np.float32)
        self.squares = np.zeros_like(self.noise_precisions)
        self.vectors = aligned(0.1 * rng.standard_normal((len(self.counts), size), np.float32))
        self.residuals, self.means = aligned(self.vectors), aligned(self.vectors)
        self.intercept = FeatureEffects.from_amounts(self.noise_precisions, size)
        self.features = [*features, self.intercept]
        self.prior = ColumnPrecisions(size, BIAS_VARIANCE)
        self.rng = rng

        # Blocks follow from the data alone, so that the thread count cannot change the draws.
        costs = self.starts + ROW_COST * np.arange(len(self.starts))
        count = min(2 * (1 + costs[-1] // (2 * BLOCK_COST)), MAX_BLOCKS)
        edges = np.searchsorted(costs, np.linspace(0, costs[-1], count + 1))
        self.blocks = list(zip(pairwise(edges), rng.spawn(count), strict=True))

    def draw_vectors(
        self, other: SampledVectors, reflect: bool, keep_squares: bool = False
    ) -> None:
        factors, biases = aligned(other.vectors), other.vectors[:, 0].copy()
        factors[:, 0] = 1

        def draw(block: tuple[tuple[int, int], np.random.Generator]) -> None:
            (first, end), rng = block
            rows = slice(first, end)
            draw_vectors(
                self.vectors[rows],
                self.means[rows],
                self.squares[rows if keep_squares else slice(0)],
                self.residuals[rows],
                self.noise_precisions[rows],
                self.starts[first : end + 1],
                rng.standard_normal(self.vectors[rows].shape, np.float32),
                self.prior.precisions,
                aligned(np.diag(self.prior.precisions)),
                self.others,
                self.values,
                factors,
                biases,
                other.noise_precisions,
                REFLECTION * reflect,
            )

        in_parallel(draw, self.blocks)

    def draw_prior(self) -> None:
        for features in self.features:
            features.draw(self.residuals, self.prior.precisions, self.rng)
        self.prior.draw(self.residuals, self.rng)


@kernel
def draw_vectors(
    vectors: Floats,
    means: Floats,
    squares: Floats,
    residuals: Floats,
    noise_precisions: Floats,
    starts: Ints,
    noise: Floats,
    precisions: Floats,
    matrix: Floats,
    others: Ints,
    values: Floats,
    other_factors: Floats,
    other_biases: Floats,
    other_noise_precisions: Floats,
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
            weights[n] = noise_precisions[row] * other_noise_precisions[other]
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

    `penalties` is the ratio of the effects' precision to the residuals', for each column.
    `noise` has the residuals' variance.
    """
    size = len(penalties)
    change = np.empty(size, np.float32)
    kept, fresh = np.float32(-reflection), np.float32(np.sqrt(1 - reflection**2))
    for feature in range(len(effects)):
        rows = members[starts[feature] : starts[feature + 1]]
        squared_weights = np.float32(0)
        for j in range(0, size, LANES):
            sums, squared_weights = zeros(), np.float32(0)
            for row in rows:
                weight = weights[np.uint32(row)]
                sums = add_scaled(sums, weight, load(residuals, row, j))
                squared_weights += weight * weight
            store(change, 0, j, sums)
        for j in range(size):
            old, precision = effects[feature, j], squared_weights + penalties[j]
            mean = (change[j] + squared_weights * old) / precision
            new = mean + kept * (old - mean) + fresh * noise[feature, j] / np.sqrt(precision)
            effects[feature, j], change[j] = new, old - new
        for j in range(0, size, LANES):
            step = load(change, 0, j)
            for row in rows:
                moved = add_scaled(load(residuals, row, j), weights[np.uint32(row)], step)
                store(residuals, row, j, moved)
