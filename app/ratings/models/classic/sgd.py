"""Stochastic gradient descent: the settings and the loop of epochs that four models share."""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from app.data.aliases import Floats, Longs, Progress, quiet
from app.data.errors import TrainingFailed
from app.data.feedback import TrainingData
from app.data.metrics import CurvePoint
from app.kernels.jit import in_parallel, thread_count
from app.kernels.simd import LANES, padded_zeros
from app.ratings.models.base import Fit, scale_of
from app.ratings.models.classic.factors import (
    FactorModel,
    counts_of,
    penalties,
    prior_of,
    with_ones,
)
from app.ratings.models.classic.sgd_kernels import (
    BIAS,
    RATE,
    SHRINK,
    Blocks,
    Drift,
    Embeddings,
    descend,
    partition,
)
from app.ratings.models.tags import item_vectors
from app.ratings.scorer import RatingScorer

# These three are guesses.
MAX_DEVIATIONS = 5  # a wilder rating is shrunk in, or one step on it could start a divergence
DIVERGED_RMSE = 3  # in standard deviations of the ratings
FIRST_RATE = 0.1  # the default learning rate starts here, and falls as in AdaGrad


class SGDModel(FactorModel):
    grid: ClassVar[dict[str, list[Any]]] = {
        "factors": [16, 64],
        "epochs": [20, 40],
        "penalty": [None, 0.05, 0.1],
    }

    epochs: int = Field(20, ge=1, le=10_000, description="Passes over the ratings.")
    learning_rate: float | None = Field(
        None,
        gt=0,
        le=10,
        description="The step for each rating. Unset, each user's and item's steps get smaller "
        "with the number that it has taken.",
    )
    learning_rate_decay: float = Field(
        1.0, gt=0, le=1, description="Multiplies the learning rate after each epoch."
    )
    penalty: float | None = Field(
        None,
        ge=0,
        le=1000,
        description="The L2 penalty for each rating. Unset, it is larger for users and items "
        "with fewer ratings.",
    )
    init_std: float = Field(
        0.04, gt=0, le=1, description="The standard deviation of the random starting factors."
    )
    shuffle: bool = Field(True, description="Take the ratings in a new order in each epoch.")
    batch_size: int = Field(
        64, ge=1, le=65_536, description="The most ratings of one user that make one step."
    )
    patience: int | None = Field(
        None,
        ge=1,
        description="Stop after this many epochs without a better validation RMSE, and keep the "
        "best epoch. Unset, every epoch runs and no rating is held out.",
    )
    validation_share: float = Field(
        0.1, gt=0, le=0.5, description="The share of ratings held out when `patience` is set."
    )

    def start(self, data: TrainingData) -> Descent:
        return Descent(self, data)

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        descent = self.start(data)
        training, validation = descent.blocks, None
        if self.patience:
            training, validation = training.hold_out(self.validation_share, descent.rng)
        std = descent.scale.std
        curve: list[CurvePoint] = []
        best, least_error, saved = 0, np.inf, []
        for epoch in range(self.epochs):
            rmse = descent.learn(training, epoch)
            if not rmse < DIVERGED_RMSE:
                raise TrainingFailed(
                    f"Training diverged in epoch {epoch + 1} with learning_rate="
                    f"{self.learning_rate or 'unset'}. Give a lower learning_rate or batch_size."
                )
            error = None
            if validation and validation.size:
                error = std * descent.sweep(validation, learn=False)
            curve.append(CurvePoint(epoch + 1, std * rmse, error))
            progress("rating model", (epoch + 1) / self.epochs)
            if error is None:
                best = epoch
            elif error < least_error:
                best, least_error = epoch, error
                saved = [(array, array.copy()) for array in descent.learned]
            elif epoch - best == self.patience:
                break
        for array, copy in saved:
            array[:] = copy
        scorer = descent.scorer(squared_error=(curve[best].train_rmse / std) ** 2)
        return Fit(scorer, curve, descent.trained(descent.users))


class Descent:
    """One run of training. This class trains BiasSVD, and the other models extend it."""

    biased = True
    origin = 0.0  # the standardised rating that a score of zero stands for
    user_moves = 1  # the terms of a user's vector that each take a step of the learning rate
    centres: Floats | None = None
    drift: Drift | None = None

    def __init__(self, model: SGDModel, data: TrainingData) -> None:
        self.model = model
        self.rng = np.random.default_rng(model.seed)
        self.ratings = model.kept_ratings(data)
        self.scale = scale_of(self.ratings.values)
        self.user_counts, self.item_counts = counts_of(self.ratings)
        targets = (self.ratings.values - self.scale.mean) / self.scale.std
        targets.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=targets)
        targets -= self.origin
        # Held-out rows are the end of each batch, so they need the shuffle too.
        shuffling_rng = self.rng if model.shuffle or model.patience else None
        self.blocks = partition(
            self.ratings, targets, self.item_counts, model.batch_size, shuffling_rng
        )
        sides = zip((self.user_counts, self.item_counts), self.rng.spawn(2), strict=True)
        self.users, self.items = in_parallel(lambda side: self._random_embeddings(*side), sides)
        self.learned = [*self.users, *self.items]  # what early stopping puts back

    def learn(self, blocks: Blocks, epoch: int) -> float:
        """Runs one epoch, and returns its RMSE."""
        self._set_rates(self.users, self.user_counts, epoch, self.user_moves)
        self._set_rates(self.items, self.item_counts, epoch)
        return self.sweep(blocks, learn=True)

    def sweep(self, blocks: Blocks, learn: bool) -> float:
        """Returns the RMSE of the ratings, each taken just before its step if there is one."""
        model, side = self.model, len(blocks.edges)
        runs, edges = blocks.plan(self.rng if learn and model.shuffle else None)
        squares = np.empty(len(runs), np.float32)
        columns: tuple[int, ...] = tuple(range(0, model.factors, LANES))
        state = self.users, self.items, self.centres, self.drift
        options = model.batch_size, self.biased, model.learning_rate is None, learn

        def work(share: slice) -> None:
            descend(blocks.batches, runs[share], squares[share], *state, columns, *options)

        threads = min(thread_count(), side)
        cuts = np.arange(threads + 1) * side // threads
        for turn in range(side):
            in_parallel(work, [slice(*pair) for pair in pairwise(edges[turn * side + cuts])])
        return float(np.sqrt(squares.sum(dtype=np.float64) / blocks.size))

    def scorer(self, squared_error: float) -> RatingScorer:
        factors = self.items.vectors[:, : self.model.factors]
        factors = with_ones(factors) if self.biased else factors
        base = self.items.terms[:, BIAS] + self.origin
        vectors = item_vectors(base, factors, self.item_counts, self.ratings.item_tags)
        users = self.users
        if self.centres is not None:
            users = users._replace(vectors=users.vectors - self.centres)
        prior = prior_of(self.trained(users), self.user_counts, squared_error)
        return RatingScorer(self.scale, vectors, *prior)

    def trained(self, side: Embeddings) -> Floats:
        """Each row's factors without padding, and then its bias."""
        factors = side.vectors[:, : self.model.factors]
        return np.column_stack([factors, side.terms[:, BIAS]]) if self.biased else factors

    def _random_embeddings(self, counts: Longs, rng: np.random.Generator) -> Embeddings:
        rows, factors = len(counts), self.model.factors
        vectors = padded_zeros(rows, factors)
        stds = np.float32(self.model.init_std) * (counts > 0)[:, None]
        np.multiply(rng.standard_normal((rows, factors), np.float32), stds, vectors[:, :factors])
        return Embeddings(vectors, np.zeros((rows, 4), np.float32))

    def _set_rates(self, side: Embeddings, counts: Longs, epoch: int, moves: int = 1) -> None:
        """Sets the size of each row's steps, and of their penalty."""
        model, steps = self.model, counts.astype(np.float32) * (epoch + 0.5)
        adagrad = 1 / np.sqrt(FIRST_RATE**-2 + steps)  # as if all errors were of one size
        rates = moves * model.learning_rate if model.learning_rate else adagrad
        side.terms[:, RATE] = rates * model.learning_rate_decay**epoch
        for column, penalty in enumerate(penalties(model.penalty, counts), SHRINK):
            side.terms[:, column] = np.minimum(side.terms[:, RATE] * penalty, 1)


class BiasSVD(SGDModel):
    """`rating = mean + b_u + b_i + p_u · q_i`, which Surprise calls `SVD`.

    For a rating's error `e`, a step is `p_u += rate * (e * q_i - penalty * p_u)`, and likewise
    for `q_i` and the biases (Koren, Bell and Volinsky 2009). An unknown user is the average
    user, and an unknown item is the average of the items with its tags.
    """


class FunkSVD(SGDModel):
    """`rating = origin + p_u · q_i`, with the steps of `BiasSVD` (Funk 2006).

    The origin is a constant below the mean, so that the model is the same on any rating scale.
    An unknown user is the average user, and an unknown item is the average of those with its tags.
    """

    def start(self, data: TrainingData) -> Descent:
        return _Unbiased(self, data)


class _Unbiased(Descent):
    biased = False
    origin = -0.5
