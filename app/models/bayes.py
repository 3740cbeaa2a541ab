"""The default rating model: BiasSVD fitted by Gibbs sampling."""

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from app.data.feedback import TrainingData
from app.data.progress import Progress, quiet
from app.models.base import Fit, Model, scale_of
from app.models.bayes_kernels import draw_effects, draw_vectors
from app.models.tags import item_vectors
from app.scoring.ratings import RatingScorer


class BayesianBiasSVD(Model):
    factors: int = Field(15, ge=0)
    sweeps: int = Field(60, ge=2)
    seed: int = Field(0, ge=0)

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        ratings, rng, size = data.ratings(), np.random.default_rng(self.seed), self.factors + 1
        scale = scale_of(ratings.values)
        values = (ratings.values - scale.mean) / scale.spread
        shape = data.user_count, data.item_count
        by_user = sp.csr_array((values, ratings.items, ratings.user_starts), shape)
        rows = by_user, by_user.T.tocsr()
        starts = [side.indptr.astype(np.int64) for side in rows]
        others = [side.indices.astype(np.int32) for side in rows]
        vectors = [0.1 * rng.standard_normal((n, size), np.float32) for n in shape]
        priors = [np.zeros_like(side) for side in vectors]
        effects = [np.zeros_like(side) for side in vectors[::-1]]
        trust = np.full(shape[0], 1.6, np.float32), np.ones(shape[1], np.float32)
        precisions = np.array([15] + [40] * self.factors, np.float32)
        sums = [np.zeros_like(vectors[1]), np.zeros_like(effects[0])]
        for sweep in range(self.sweeps):
            for own, other in (0, 1), (1, 0):
                design = vectors[other].copy()
                design[:, 0] = 1
                draw_vectors(
                    vectors[own],
                    np.empty_like(vectors[own]),
                    np.empty(0, np.float32),
                    priors[own],
                    trust[own],
                    starts[own],
                    rng.standard_normal(vectors[own].shape, np.float32),
                    precisions,
                    others[own],
                    rows[own].data,
                    design,
                    vectors[other][:, 0].copy(),
                    trust[other],
                    0.0,
                )
                residuals = vectors[own] - priors[own]
                draw_effects(
                    effects[own],
                    residuals,
                    starts[other],
                    others[other],
                    np.diff(starts[own]).clip(1).astype(np.float32) ** -0.5,
                    np.ones(size, np.float32),
                    rng.standard_normal(effects[own].shape, np.float32) * precisions**-0.5,
                    0.0,
                )
                priors[own] = vectors[own] - residuals
            if sweep >= self.sweeps // 2:
                sums[0] += vectors[1]
                sums[1] += effects[0]
            progress("Sampling", (sweep + 1) / self.sweeps)
        factors, implicit = (total / (self.sweeps - self.sweeps // 2) for total in sums)
        base = factors[:, 0].copy()
        factors[:, 0] = 1
        items = item_vectors(base, factors, np.diff(starts[1]), data.item_tags)
        prior = np.zeros(size, np.float32), np.diag(precisions / 1.6)
        return Fit(RatingScorer(scale, items, *prior, implicit), user_vectors=vectors[0])
