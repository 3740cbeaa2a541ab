"""One side of the Gibbs sampler, users or items: a vector for each row, and the prior over them."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.data.arrays import Floats, Ints
from app.models.bayes_kernels import draw_effects, draw_vectors
from app.scoring.jit import in_parallel
from app.scoring.lanes import aligned

# Variances start from these guesses, which then count as much as `GUESS_WEIGHT` vectors.
BIAS_VARIANCE, BIAS_EFFECT_VARIANCE = 0.1, 0.03
FACTOR_VARIANCE = 0.085  # of the first factor, falling with the root of a factor's number
GUESS_WEIGHT = 4.0
REFLECTION = 0.7

ROW_COST = 60  # a row's Cholesky, in ratings
BLOCK_COST = 200_000
MOST_BLOCKS = 128


class Spread:
    """The precision of each column of some zero-mean vectors."""

    def __init__(self, size: int, bias_variance: float) -> None:
        self.guess = np.append(bias_variance, FACTOR_VARIANCE / np.sqrt(np.arange(1, size)))
        self.precisions: Floats = (1 / self.guess).astype(np.float32)

    def draw(self, vectors: Floats, rng: np.random.Generator) -> None:
        squares = np.einsum("ij,ij->j", vectors, vectors) + GUESS_WEIGHT * self.guess
        draws = rng.chisquare(len(vectors) + GUESS_WEIGHT, len(squares))
        self.precisions = (draws / squares).astype(np.float32)


class Features:
    """Each feature moves the prior mean of the rows that have it, by its effect times their weight.

    Feature `f` has the rows `members[starts[f] : starts[f + 1]]`.
    """

    def __init__(self, starts: Ints, members: Ints, weights: Floats, size: int) -> None:
        self.used = np.flatnonzero(np.diff(starts))
        self.starts = np.unique(starts).astype(np.int32)
        self.members = members.astype(np.int32, copy=False)
        self.weights = weights.astype(np.float32)
        self.effects = np.zeros((len(self.used), size), np.float32)
        self.spread = Spread(size, BIAS_EFFECT_VARIANCE)

    @classmethod
    def marked(cls, marks: "sp.csr_array[Any]", size: int) -> "Features":
        """From features by rows. A row weighs one over the root of its number of features."""
        counts = np.bincount(marks.indices, minlength=marks.shape[1])
        return cls(marks.indptr, marks.indices, counts.clip(1) ** -0.5, size)

    @classmethod
    def measured(cls, amounts: Floats, size: int) -> "Features":
        """One feature, of which every row has some amount."""
        everyone = np.arange(len(amounts), dtype=np.int32)
        return cls(np.array([0, len(amounts)]), everyone, amounts, size)

    def draw(self, residuals: Floats, precisions: Floats, rng: np.random.Generator) -> None:
        noise = rng.standard_normal(self.effects.shape, np.float32)
        noise /= np.sqrt(precisions)
        penalties = self.spread.precisions / precisions
        rows = self.starts, self.members, self.weights
        draw_effects(self.effects, residuals, *rows, penalties, noise, REFLECTION)
        self.spread.draw(self.effects, rng)


class Side:
    """A vector is a bias and then factors, and `residuals` is what the features leave of it.

    `means` are the means that `vectors` were last drawn around. A rating's precision is the product
    of its user's and its item's `trust`.
    """

    def __init__(
        self,
        ratings: "sp.csr_array[np.float32]",
        features: list[Features],
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self.starts = ratings.indptr.astype(np.int32, copy=False)
        self.others = ratings.indices.astype(np.int32, copy=False)
        self.values = ratings.data
        self.counts = np.diff(self.starts)
        self.trust = np.ones(len(self.counts), np.float32)
        self.squares = np.zeros_like(self.trust)
        self.vectors = aligned(0.1 * rng.standard_normal((len(self.counts), size), np.float32))
        self.residuals, self.means = aligned(self.vectors), aligned(self.vectors)
        self.intercept = Features.measured(self.trust, size)
        self.features = [*features, self.intercept]
        self.spread = Spread(size, BIAS_VARIANCE)
        self.rng = rng

        # Blocks follow from the data alone, so that the thread count cannot change the draws.
        costs = self.starts + ROW_COST * np.arange(len(self.starts))
        count = min(2 * (1 + costs[-1] // (2 * BLOCK_COST)), MOST_BLOCKS)
        edges = np.searchsorted(costs, np.linspace(0, costs[-1], count + 1))
        self.blocks = list(zip(pairwise(edges), rng.spawn(count), strict=True))

    def draw_vectors(self, other: "Side", reflect: bool, keep_squares: bool = False) -> None:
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
                self.trust[rows],
                self.starts[first : end + 1],
                rng.standard_normal(self.vectors[rows].shape, np.float32),
                self.spread.precisions,
                aligned(np.diag(self.spread.precisions)),
                self.others,
                self.values,
                factors,
                biases,
                other.trust,
                REFLECTION * reflect,
            )

        in_parallel(draw, self.blocks)

    def draw_prior(self) -> None:
        for features in self.features:
            features.draw(self.residuals, self.spread.precisions, self.rng)
        self.spread.draw(self.residuals, self.rng)
