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
from app.models.sgd_steps import BIAS, BIAS_KEPT, KEPT, RATE, Drift, Side, descend, padded_zeros
from app.models.tags import item_vectors
from app.scoring.jit import in_parallel, thread_count
from app.scoring.lanes import LANES
from app.scoring.ratings import RatingScorer

RUN_ROWS = 256  # rows that stay together when an epoch is shuffled, to be read in sequence
MOST_DEVIATIONS = 5  # a wilder rating is pulled in, or one step on it could start a divergence
DIVERGED_RMSE = 10
FIRST_RATE = 0.1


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
        description="The size of every step. Unset, each user's and item's steps get smaller "
        "with the number that it has taken.",
    )
    learning_rate_decay: float = Field(
        1.0, gt=0, le=1, description="Multiplies the learning rate after each epoch."
    )
    penalty: float | None = Field(
        None,
        ge=0,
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
        self.pace(self.users, self.user_counts, epoch)
        self.pace(self.items, self.item_counts, epoch)
        return self.sweep(blocks, learn=True)

    def pace(self, side: Side, counts: Longs, epoch: int, strictness: float = 1) -> None:
        """Sets the size of each row's steps, and their penalty, which `strictness` multiplies."""
        model, sizes = self.model, np.maximum(counts, 1).astype(np.float32)
        if model.learning_rate:
            rates = np.full_like(sizes, model.learning_rate)
        else:
            # What AdaGrad gives for errors of one size.
            rates = np.reciprocal(np.sqrt(FIRST_RATE**-2 + sizes * (epoch + 0.5)))
            # A row's steps within one batch add up, and must not overshoot.
            batches = len(self.ratings) / len(self.blocks.starts) / model.batch_size
            rates = np.minimum(rates, max(batches, 1) / 2 / sizes)
        rates *= model.learning_rate_decay**epoch
        side.terms[:, RATE] = rates
        for column, penalty in zip((KEPT, BIAS_KEPT), penalties(model.penalty, sizes), strict=True):
            side.terms[:, column] = np.maximum(1 - strictness * rates * penalty, 0)

    def sweep(self, blocks: Blocks, learn: bool) -> float:
        """Returns the RMSE of the rows, each taken just before its step if there is one."""
        batch_size, side = self.model.batch_size, len(blocks.starts)
        length = -(-RUN_ROWS // batch_size) * batch_size
        runs, edges = blocks.plan(length, self.rng if learn and self.model.shuffle else None)
        squares = np.empty(len(runs), np.float32)
        columns = tuple(range(0, self.users.vectors.shape[1], LANES))
        state = self.users, self.items, self.centres, self.drift
        options = columns, batch_size, self.biased, learn

        def work(share: slice) -> None:
            descend(blocks.rows, runs[share], squares[share], *state, *options)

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
