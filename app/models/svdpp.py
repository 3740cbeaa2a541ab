"""SVD++: which items a user touched says something about their taste."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from app.data.arrays import Floats, Ints, Longs
from app.data.feedback import Kind, TrainingData
from app.models.sgd import Descent, SGDModel
from app.models.sgd_blocks import Blocks
from app.scoring.jit import in_parallel, kernel
from app.scoring.lanes import LANES, add_scaled, load, padded_zeros, store, zeros
from app.scoring.ratings import RatingScorer

IMPLICIT_PENALTY = 30.0  # on each `y_j` as a whole, in the units of one squared error


class SVDpp(SGDModel):
    """`rating = mean + b_u + b_i + (p_u + Σ y_j / √n) · q_i` (Koren 2008).

    `j` runs over the `n` items that the user rated, viewed, clicked or bought. The whole bracket
    takes the steps of `BiasSVD`, with the penalty on `p_u` alone. Then each user moves their
    `y_j` once, so an epoch is linear in the rows. An unknown user is the average user, and an
    unknown item is the average of the items with its tags.
    """

    def start(self, data: TrainingData) -> Descent:
        return ImplicitDescent(self, data)


class ImplicitDescent(Descent):
    """Users' vectors hold the whole bracket, and `centres` its sum over `y`."""

    user_moves = 2  # `p_u`, and the sum
    centres: Floats

    def __init__(self, model: SGDModel, data: TrainingData) -> None:
        super().__init__(model, data)
        self.starts, self.touched = _touched(data)
        self.implicit = padded_zeros(data.item_count, model.factors)
        self.centres = padded_zeros(data.user_count, model.factors)
        self.duals = padded_zeros(data.user_count, model.factors)
        self.learned += [self.implicit, self.centres]

    def learn(self, blocks: Blocks, epoch: int) -> float:
        rmse = super().learn(blocks, epoch)
        lists = self.user_counts, self.starts, self.touched
        state = self.users.vectors, self.centres, self.duals, self.implicit
        in_parallel(lambda k: explain(*lists, *state, k), range(0, self.model.factors, LANES))
        return rmse

    def scorer(self, squared_error: float) -> RatingScorer:
        implicit = np.pad(self.implicit[:, : self.model.factors], ((0, 0), (0, 1)))
        return replace(super().scorer(squared_error), implicit=implicit)


def _touched(data: TrainingData) -> tuple[Longs, Ints]:
    """Where each user's items start, and the items, each once for a user."""
    if not data.kinds.any():
        return data.user_starts, data.items
    marks = data.kinds != Kind.DISMISS, data.items, data.user_starts
    matrix = sp.csr_array(marks, shape=(data.user_count, data.item_count), copy=True)
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)


@kernel
def explain(
    counts: Longs,
    starts: Longs,
    touched: Ints,
    vectors: Floats,
    centres: Floats,
    duals: Floats,
    implicit: Floats,
    k: int,
) -> None:
    """Moves `y`, in the lanes from column `k`, to explain users' vectors by what they touched.

    It is one pass of dual coordinate descent on `Σ √count |p_u|² + IMPLICIT_PENALTY Σ |y_j|²`.
    Each user's step is exact, so it needs no learning rate and cannot diverge.
    """
    assert implicit.shape[1] - k >= LANES  # lets the compiler drop its checks for a row's end
    for user in range(len(counts)):
        if not counts[user]:
            continue
        items = touched[starts[user] : starts[user + 1]]
        norm, slack = 1 / np.sqrt(len(items)), 1 / np.sqrt(counts[user])
        summed = zeros()
        for item in items:
            summed = add_scaled(summed, 1, load(implicit, item, k))
        vector, dual = load(vectors, user, k), load(duals, user, k)
        gap = add_scaled(add_scaled(vector, -norm, summed), -slack, dual)
        step = 1 / (slack + 1 / IMPLICIT_PENALTY)
        dual = add_scaled(dual, step, gap)
        store(duals, user, k, dual)
        store(centres, user, k, add_scaled(vector, -slack, dual))
        share = np.float32(step * norm / IMPLICIT_PENALTY)
        for item in items:
            store(implicit, item, k, add_scaled(load(implicit, item, k), share, gap))
