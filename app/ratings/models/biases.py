"""The baseline that every model must beat."""

import numpy as np

from app.data.aliases import Floats, Ints, Progress, quiet
from app.data.feedback import TrainingData
from app.ratings.models.base import Fit, Model, scale_of
from app.ratings.models.tags import item_vectors
from app.ratings.scorer import RatingScorer

# Guesses. A bias shrinks as if it had this many more ratings that showed none.
USER_PENALTY = 4.0
ITEM_PENALTY = 5.0
ROUNDS = 4


class Biases(Model):
    """`rating = mean + user bias + item bias`, by alternating shrunken means."""

    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        ratings = data.ratings()
        scale = scale_of(ratings.values)
        user_biases, item_biases = fit_biases(ratings, (ratings.values - scale.mean) / scale.std)
        ones = np.ones((data.item_count, 1), np.float32)
        support = np.bincount(ratings.items, minlength=data.item_count)
        vectors = item_vectors(item_biases, ones, support, data.item_tags)
        precision = np.full((1, 1), USER_PENALTY, np.float32)
        scorer = RatingScorer(scale, vectors, np.zeros(1, np.float32), precision)
        return Fit(scorer, user_vectors=user_biases[:, None])


def fit_biases(ratings: TrainingData, values: Floats) -> tuple[Floats, Floats]:
    """User and item biases that explain the centred `values`."""

    def shrunken_means(groups: Ints, count: int, rest: Floats, penalty: float) -> Floats:
        sizes = np.bincount(groups, minlength=count)
        return (np.bincount(groups, rest, count) / (sizes + penalty)).astype(np.float32)

    users = np.zeros(ratings.user_count, np.float32)
    for _ in range(ROUNDS):
        rest = values - users[ratings.users]
        items = shrunken_means(ratings.items, ratings.item_count, rest, ITEM_PENALTY)
        rest = values - items[ratings.items]
        users = shrunken_means(ratings.users, ratings.user_count, rest, USER_PENALTY)
    return users, items
