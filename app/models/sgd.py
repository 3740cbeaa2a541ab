"""Stochastic gradient descent: the settings and the loop of epochs that four models share."""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from app.data.arrays import Floats, Longs
from app.data.errors import TrainingFailed
from app.data.feedback import TrainingData
from app.data.progress import Progress, quiet
from app.models.base import CurvePoint, Fit, scale_of
from app.models.factors import FactorModel, counts_of, penalties, prior_of, with_ones
from app.models.sgd_blocks import Blocks, deal
from app.models.sgd_steps import BIAS, KEPT, RATE, Drift, Side, descend, padded_zeros
from app.models.tags import item_vectors
from app.scoring.jit import in_parallel, thread_count
from app.scoring.lanes import LANES
from app.scoring.ratings import RatingScorer

# Rows are shuffled once. An epoch then shuffles short runs of them, which are read in sequence.
MOST_RUN_ROWS = 1024
LEAST_RUNS = 512
MOST_DEVIATIONS = 5  # a wilder rating is pulled in, or one step on it could start a divergence
DIVERGED_RMSE = 10
FIRST_RATE = 0.1
SLOPE_STRICTNESS = 3.0  # a user's drift has this many times the penalty of their vector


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
        description="The size of every step. Unset, each user's and item's steps get smaller "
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
    init_std: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The standard deviation of the random starting factors. Unset, it is 0.01, "
        "or 0.05 with a learning_rate, whose smaller steps are slow to grow them.",
    )
    shuffle: bool = Field(True, description="Take the ratings in a new order in each epoch.")
    batch_size: int = Field(
        16, ge=1, le=65_536, description="Ratings whose errors are found before their steps."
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

    def start(self, data: TrainingData) -> "Descent":
        return Descent(self, data)

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        descent = self.start(data)
        training, validation = descent.blocks.hold_out(self.validation_share * bool(self.patience))
        spread = descent.scale.spread
        curve: list[CurvePoint] = []
        best, least_error, saved = 0, np.inf, []
        for epoch in range(self.epochs):
            rmse = descent.learn(training, epoch)
            if not rmse < DIVERGED_RMSE:
                raise TrainingFailed(
                    f"Training diverged in epoch {epoch + 1} with learning_rate="
                    f"{self.learning_rate or 'unset'}. Give a lower learning_rate or batch_size."
                )
            error = spread * descent.sweep(validation, learn=False) if validation.size else None
            curve.append(CurvePoint(epoch + 1, spread * rmse, error))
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
        scorer = descent.scorer(squared_error=(curve[best].train_rmse / spread) ** 2)
        return Fit(scorer, curve, descent.trained(descent.users))


class Descent:
    """One run of training, of BiasSVD as it stands. The other models add to it."""

    biased = True
    origin = 0.0  # the standardised rating that a score of zero stands for
    user_moves = 1  # the terms of a user's vector that each take a step of the learning rate
    leverage = 1.0  # the most that other terms multiply the effect of a user's step
    centres: Floats | None = None
    drift: Drift | None = None

    def __init__(self, model: SGDModel, data: TrainingData) -> None:
        self.model = model
        self.rng = np.random.default_rng(model.seed)
        self.ratings = model.kept_ratings(data)
        self.scale = scale_of(self.ratings.values)
        self.user_counts, self.item_counts = counts_of(self.ratings)
        targets = (self.ratings.values - self.scale.mean) / self.scale.spread
        targets.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS, out=targets)
        targets -= self.origin
        # Held-out rows are the end of each block, so they need the shuffle too.
        mixer = self.rng if model.shuffle or model.patience else None
        self.blocks = deal(self.ratings, targets, self.item_counts, mixer)
        self.users, self.items = self._side(self.user_counts), self._side(self.item_counts)
        self.learned = [*self.users, *self.items]  # what early stopping puts back

    def learn(self, blocks: Blocks, epoch: int) -> float:
        """Runs one epoch, and returns its RMSE."""
        user_rates = self._rates(self.user_counts, self.items, epoch, self.user_moves)
        self._pace(self.users, self.user_counts, user_rates)
        self._pace(self.items, self.item_counts, self._rates(self.item_counts, self.users, epoch))
        if self.drift:  # slopes take the users' steps, so only their penalty is read
            self._pace(self.drift.slopes, self.user_counts, SLOPE_STRICTNESS * user_rates)
        return self.sweep(blocks, learn=True)

    def sweep(self, blocks: Blocks, learn: bool) -> float:
        """Returns the RMSE of the rows, each taken just before its step if there is one."""
        batch_size, side = self.model.batch_size, len(blocks.starts)
        length = max(min(MOST_RUN_ROWS, blocks.size // LEAST_RUNS) // batch_size, 1) * batch_size
        runs, edges = blocks.plan(length, self.rng if learn and self.model.shuffle else None)
        squares = np.empty(len(runs), np.float32)
        columns: tuple[int, ...] = tuple(range(0, self.users.vectors.shape[1], LANES))
        state = self.users, self.items, self.centres, self.drift
        # Vectors can outgrow the default rates within an epoch. A limit keeps that harmless.
        most_error = np.float32(1e30 if self.model.learning_rate else MOST_DEVIATIONS)
        options = batch_size, most_error, self.biased, learn

        def work(share: slice) -> None:
            descend(blocks.rows, runs[share], squares[share], *state, columns, *options)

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

    def trained(self, side: Side) -> Floats:
        """Each row's factors without padding, and then its bias."""
        factors = side.vectors[:, : self.model.factors]
        return np.column_stack([factors, side.terms[:, BIAS]]) if self.biased else factors

    def _side(self, counts: Longs) -> Side:
        shape = len(counts), self.model.factors
        side = Side(padded_zeros(*shape), np.zeros((len(counts), 4), np.float32))
        spread = self.model.init_std or (0.05 if self.model.learning_rate else 0.01)
        spreads = np.float32(spread) * (counts > 0)[:, None]
        np.multiply(
            self.rng.standard_normal(shape, np.float32), spreads, side.vectors[:, : shape[1]]
        )
        return side

    def _rates(self, counts: Longs, others: Side, epoch: int, moves: int = 1) -> Floats:
        model, sizes = self.model, np.maximum(counts, 1).astype(np.float32)
        decay = np.float32(model.learning_rate_decay**epoch)
        if model.learning_rate:
            return np.full_like(sizes, decay * moves * model.learning_rate)
        adagrad = (FIRST_RATE**-2 + sizes * (epoch + 0.5)) ** -0.5  # for errors of one size
        # Neither a step along the longest vector nor a row's steps in one batch may overshoot.
        longest = float(np.vecdot(others.vectors, others.vectors).max())
        batches = max(len(self.ratings) / len(self.blocks.starts) / model.batch_size, 1)
        limits = np.minimum(1 / (self.leverage * (1 + longest)), batches / 2 / sizes)
        rates: Floats = decay * np.minimum(adagrad, limits)
        return rates

    def _pace(self, side: Side, counts: Longs, rates: Floats) -> None:
        side.terms[:, RATE] = rates
        for column, penalty in enumerate(penalties(self.model.penalty, counts), KEPT):
            side.terms[:, column] = np.maximum(1 - rates * penalty, 0)
