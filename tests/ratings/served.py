"""Fits a model, and asks it questions the way the service does."""

import numpy as np

from app.data.feedback import History, TrainingData
from app.kernels.jit import limit_threads
from app.lists.ranker import most_popular
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.training.held_out import catalogue_of
from tests.synthetic import synthetic_ratings


def rows(users, items, values, times=0, kinds=0, item_count=None):
    users, *columns = np.broadcast_arrays(users, items, kinds, values, times)
    return TrainingData.of(users, History.of(*columns), [()] * (item_count or max(items) + 1))


def history(items, values=0, times=0, kinds=0):
    return History.of(*np.broadcast_arrays(items, kinds, values, times))


def split(data):
    held = np.random.default_rng(0).random(len(data)) < 0.15
    return data.select(~held), data.select(held)


TRAIN, TEST = split(synthetic_ratings(20_000, 400, 200))


def serve(fit, data):
    return Recommender(
        Snapshot(fit.scorer, most_popular(data.interest_counts())), catalogue_of(data)
    )


def ask(recommender, known, items, time=0):
    """One user's predicted ratings."""
    items, times = np.array(items, np.int32), np.full(len(items), time, np.uint32)
    profiles = [recommender.profile(known)]
    return recommender.predict(profiles, np.zeros_like(items), items, times).ratings


def predictions(recommender, train=TRAIN, test=TEST):
    profiles = [recommender.profile(train.history(user)) for user in range(train.user_count)]
    return recommender.predict(profiles, test.users, test.items, test.times).ratings


def rmse(predicted, test=TEST):
    return float(np.sqrt(np.mean((predicted - test.values) ** 2)))


def error_of(model, train=TRAIN, test=TEST):
    return rmse(predictions(serve(model.fit(train), train), train, test), test)


def on_one_thread_and_three(model, data):
    found = []
    try:
        for threads in 1, 3:
            limit_threads(threads)
            found.append(ask(serve(model.fit(data), data), data.history(0), range(data.item_count)))
    finally:
        limit_threads(None)
    return found
