"""What the classic factor models share: their settings, and the step from vectors to a scorer."""

import numpy as np
from pydantic import Field

from app.data.aliases import Floats, Longs
from app.data.errors import TrainingFailed
from app.data.feedback import TrainingData
from app.kernels.solve import accumulate
from app.ratings.models.base import Model

# These two are guesses, as are the shares in `prior_of`.
BIAS_PENALTY = 3.0  # a bias shrinks as if it had this many more ratings that showed none
MIN_VARIANCE = 0.01  # added to that of users' vectors, so that it is never zero
_CHUNK = 65_536


class FactorModel(Model):
    factors: int = Field(32, ge=1, le=512, description="The length of each vector.")
    seed: int = Field(0, ge=0, description="The same seed and data give the same model.")
    min_user_ratings: int = Field(
        1, ge=1, description="Users with fewer ratings are left out of training, but still served."
    )
    min_item_ratings: int = Field(
        1, ge=1, description="Items with fewer ratings are left out of training, but still served."
    )

    def kept_ratings(self, data: TrainingData) -> TrainingData:
        """The ratings to learn from. Both minimums are checked once, against all the ratings."""
        ratings = data.ratings()
        if self.min_user_ratings == self.min_item_ratings == 1:
            return ratings
        user_counts, item_counts = counts_of(ratings)
        kept = (user_counts >= self.min_user_ratings)[ratings.users]
        kept &= (item_counts >= self.min_item_ratings)[ratings.items]
        if not kept.any():
            raise TrainingFailed(
                f"No rating is left by min_user_ratings={self.min_user_ratings} and "
                f"min_item_ratings={self.min_item_ratings}. Lower them."
            )
        return ratings.select(kept)


def counts_of(ratings: TrainingData) -> tuple[Longs, Longs]:
    """The number of rows of each user, and of each item."""
    return np.diff(ratings.user_starts), np.bincount(ratings.items, minlength=ratings.item_count)


def penalties(penalty: float | None, counts: Longs) -> tuple[Floats, Floats]:
    """What each of a row's ratings charges for the squares of its factors, and its bias.

    The penalty is the weakest pattern that survives. Noise makes patterns of about `1 / √n` in
    rows of `n` standardised ratings, so that is the penalty unless one is given.
    """
    sizes = np.maximum(counts, 1).astype(np.float32)
    if penalty is None:
        return np.reciprocal(np.sqrt(sizes)), np.float32(BIAS_PENALTY) / sizes
    return np.full_like(sizes, penalty), np.full_like(sizes, penalty)


def prior_of(vectors: Floats, counts: Longs, squared_error: float) -> tuple[Floats, Floats]:
    """The mean and precision that fold-in starts from, given the trained users' vectors.

    Users with more ratings count for more, as their vectors are shrunk less. Training's mean
    `squared_error` understates the noise, so it is moved toward the ratings' whole variance.
    """
    weights = (np.sqrt(counts) / np.sqrt(counts).sum()).astype(np.float32)
    mean = np.einsum("i,ij->j", weights, vectors)
    size = len(mean)
    covariance = np.eye(size) * MIN_VARIANCE / size
    # Not by BLAS, whose sums depend on its threads, and whose threads go on spinning afterwards.
    for start in range(0, len(vectors), _CHUNK):
        part, shares = vectors[start : start + _CHUNK] - mean, weights[start : start + _CHUNK]
        sums, rows = np.zeros((size, size), np.float32), np.arange(len(part), dtype=np.int32)
        accumulate(sums, np.zeros_like(mean), part, rows, shares, shares)
        covariance += np.triu(sums) + np.triu(sums, 1).T
    noise = 0.75 * squared_error + 0.25
    return mean, (noise * np.linalg.inv(covariance)).astype(np.float32)


def with_ones(factors: Floats) -> Floats:
    """Items' factors, and the column that meets the user's bias."""
    return np.column_stack([factors, np.ones(len(factors), np.float32)])
