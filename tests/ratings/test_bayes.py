from dataclasses import replace

import numpy as np
import pytest

from app.data.feedback import NO_HISTORY, History, Kind, TrainingData
from app.kernels.jit import limit_threads
from app.ratings.models.bayes import BayesianBiasSVD
from app.ratings.models.biases import Biases
from tests.synthetic import synthetic_ratings

QUICK = BayesianBiasSVD(sweeps=40)


def predictions(scorer, train, test):
    scorer.vectors.update_from_tags(train.item_tags.__getitem__, np.arange(train.item_count))
    raters = [scorer.fold_in(train.history(user)) for user in range(train.user_count)]
    return scorer.predict(raters, test.users, test.items, test.times).ratings


def rmse(scorer, train, test):
    return np.sqrt(np.mean((predictions(scorer, train, test) - test.values) ** 2))


def data_of(users, items, kinds, values, item_count):
    return TrainingData.of(users, History.of(items, kinds, values, kinds), [()] * item_count)


@pytest.fixture(scope="module")
def split():
    data = synthetic_ratings(30_000, 600, 1500)
    held = np.random.default_rng(0).random(len(data)) < 0.2
    return data.select(~held), data.select(held)


@pytest.fixture(scope="module")
def fit(split):
    return QUICK.fit(split[0])


def test_beats_biases(split, fit):
    assert rmse(fit.scorer, *split) < 0.97 * rmse(Biases().fit(split[0]).scorer, *split)


def test_fold_in_finds_the_sampled_users_again_by_doubting_rare_items(split, fit):
    def distance(scorer):
        folded = [scorer.fold_in(split[0].history(user)).vector for user in range(600)]
        return np.linalg.norm(folded - fit.user_vectors) / np.linalg.norm(fit.user_vectors)

    assert distance(fit.scorer) < 0.3
    assert distance(fit.scorer) < distance(replace(fit.scorer, variances=0 * fit.scorer.variances))


def test_tags_help(split, fit):
    train, test = split
    untagged = replace(train, item_tags=[()] * train.item_count)
    assert rmse(fit.scorer, train, test) < rmse(QUICK.fit(untagged).scorer, untagged, test)


def test_views_tell_a_taste_and_dismissals_do_not():
    # Even users view item 0 and love items 2 to 11; odd users view item 1 and hate them.
    users, loves = np.arange(200), np.arange(200) % 2 == 0
    items = np.append(users % 2, 2 + users // 2 % 10)
    kinds = np.repeat([Kind.VIEW, Kind.RATING], 200)
    values = np.append(np.zeros(200), np.where(loves, 5, 1))
    scorer = QUICK.fit(data_of(np.tile(users, 2), items, kinds, values, 12)).scorer

    def predicted(history):
        pair = np.array([[0], [5]], np.int32)
        return scorer.predict([scorer.fold_in(history)], *pair, np.zeros(1, np.uint32)).ratings[0]

    fan, critic = (predicted(History.of([item], [Kind.VIEW], [0], [0])) for item in (0, 1))
    assert fan > critic + 2
    assert predicted(History.of([0], [Kind.DISMISS], [0], [0])) == predicted(NO_HISTORY)


def test_recent_ratings_count_for_more_only_where_users_drift(split, fit):
    train = split[0]
    slopes = np.random.default_rng(0).normal(0, 2, train.user_count)
    elapsed = (train.times - train.times.min()) / np.ptp(train.times)
    drifting = replace(train, values=(train.values + slopes[train.users] * elapsed).astype("f4"))
    undated = replace(drifting, times=np.ones_like(train.times))

    assert QUICK.fit(drifting).scorer.recency > 0.7
    assert QUICK.fit(undated).scorer.recency == 0
    assert fit.scorer.recency < 0.3


def test_the_thread_count_changes_nothing(split):
    def factors(threads):
        limit_threads(threads)
        return BayesianBiasSVD(sweeps=6).fit(split[0]).scorer.vectors.factors

    try:
        np.testing.assert_array_equal(factors(1), factors(3))
    finally:
        limit_threads(None)


def test_reports_each_sweep(split):
    shares = []
    curve = BayesianBiasSVD(sweeps=10).fit(split[0], lambda _, done: shares.append(done)).curve
    assert shares == pytest.approx(np.arange(1, 11) / 10)
    assert [point.step for point in curve] == list(range(1, 11))
    assert curve[-1].train_rmse < curve[0].train_rmse


@pytest.mark.parametrize("model", [BayesianBiasSVD(), BayesianBiasSVD(factors=0, sweeps=1)])
@pytest.mark.parametrize(
    ("users", "items", "kinds", "values"),
    [
        ([0], [0], [0], [4]),
        ([3, 3, 3], [0, 2, 4], [0, 0, 0], [1, 3, 5]),
        ([0, 1, 2], [1, 1, 1], [0, 0, 0], [1e-3, 2e-3, 5e-3]),
        (np.arange(500) // 5, np.arange(500) % 5, np.zeros(500), np.full(500, 3.3)),
        ([0, 0, 0, 1, 2], [0, 0, 1, 2, 3], [0, 1, 4, 3, 4], [2, 0, 0, 0, 0]),
    ],
    ids=["one rating", "one user", "one item", "constant", "mostly events"],
)
def test_tiny_data_gives_predictions_on_its_scale(model, users, items, kinds, values):
    data = data_of(users, items, kinds, values, 6)
    scorer, rated = model.fit(data).scorer, data.ratings().values
    assert np.isfinite(scorer.fold_in(data.history(users[0])).vector).all()
    predicted = predictions(scorer, data, data)
    assert ((rated.min() <= predicted) & (predicted <= rated.max())).all()
