"""The rating model of `truncated-svd`."""

from dataclasses import dataclass, replace

import numpy as np

from app.data.feedback import History
from app.scoring.ratings import Rater, RatingScorer


@dataclass(kw_only=True)
class ProjectingScorer(RatingScorer):
    """The factors are singular vectors, and fold-in projects a user's row of the matrix on them.

    Their last column is ones, for the user's bias: the mean of what the items' biases leave,
    shrunk by `bias_penalty`. It is None for the raw matrix, which has no biases.
    """

    bias_penalty: float | None

    def fold_in(self, history: History) -> Rater:
        rated = history.ratings()
        rater = super().fold_in(history)
        if not rater.count:
            return rater
        rest = self.standardised(rated.values) - self.vectors.base[rated.items]
        bias = 0.0 if self.bias_penalty is None else rest.sum() / (len(rest) + self.bias_penalty)
        vector = (rest - np.float32(bias)) @ self.vectors.factors[rated.items]
        vector[-1] = bias
        return replace(rater, vector=vector)
