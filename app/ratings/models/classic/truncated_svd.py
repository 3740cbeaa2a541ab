"""The singular value decomposition itself, cut to its largest values."""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from scipy.sparse.linalg import svds

from app.data.aliases import Floats, Progress, quiet
from app.data.feedback import TrainingData
from app.data.metrics import CurvePoint
from app.ratings.models.base import Fit, scale_of
from app.ratings.models.biases import USER_PENALTY, fit_biases
from app.ratings.models.classic.factors import FactorModel, counts_of, prior_of, with_ones
from app.ratings.models.tags import item_vectors
from app.ratings.scorer import ProjectingScorer


class TruncatedSVD(FactorModel):
    """`rating = mean + b_u + b_i + (U S Vᵀ)_ui`, the best rank-k form of what the biases leave.

    A missing rating counts as what the biases predict. With `raw`, there is no mean or bias, and
    it counts as zero. An unknown user is the average user, and an unknown item is the average of
    the items with its tags.
    """

    grid: ClassVar[dict[str, list[Any]]] = {"factors": [4, 8, 16, 32, 64]}

    factors: int = Field(16, ge=1, le=512, description="The length of each vector.")
    raw: bool = Field(
        False, description="Factorise the ratings as they are, with zeros for the missing ones."
    )

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        ratings = self.kept_ratings(data)
        scale = scale_of(ratings.values)
        user_counts, item_counts = counts_of(ratings)
        rest = (ratings.values - scale.mean) / scale.std
        if self.raw:
            user_biases = np.zeros(data.user_count, np.float32)
            base = np.full(data.item_count, -scale.mean / scale.std, np.float32)
        else:
            user_biases, base = fit_biases(ratings, rest)
        rest -= user_biases[ratings.users] + base[ratings.items]
        shape = data.user_count, data.item_count
        matrix = sp.csr_array((rest, ratings.items, ratings.user_starts), shape)
        progress("rating model", 0.1)

        factors = self._right_vectors(matrix)
        users = np.column_stack([np.asarray(matrix @ factors, np.float32), user_biases])
        for k in range(factors.shape[1]):
            rest -= users[:, k][ratings.users] * factors[:, k][ratings.items]
        noise = float(np.mean(rest**2, dtype=np.float64))
        progress("rating model", 1.0)

        vectors = item_vectors(base, with_ones(factors), item_counts, data.item_tags)
        prior = prior_of(users, user_counts, noise)
        penalty = None if self.raw else USER_PENALTY
        scorer = ProjectingScorer(scale, vectors, *prior, bias_penalty=penalty)
        return Fit(scorer, [CurvePoint(1, scale.std * noise**0.5)], users)

    def _right_vectors(self, matrix: sp.csr_array[Any]) -> Floats:
        """As columns. There are no more than the matrix has rows or columns."""
        rank = min(self.factors, *matrix.shape)
        if not matrix.data.any():
            return np.zeros((matrix.shape[1], rank), np.float32)
        # ARPACK wants fewer values than rows and columns, and empty ones change nothing.
        padded = sp.block_diag([matrix, sp.csr_array((1, 1), dtype=np.float32)], "csr")
        right: Floats = svds(padded, rank, rng=np.random.default_rng(self.seed))[2]
        return np.ascontiguousarray(right[:, :-1].T, np.float32)
