from dataclasses import replace

import numpy as np
import pytest

from app.data.feedback import NO_HISTORY, History, Kind
from app.ratings.scorer import UNKNOWN_ITEM, RatingScorer, Standardisation, UserFactors
from app.ratings.vectors import ItemVectors

ITEMS, SIZE = 60, 5


@pytest.fixture
def scorer():
    rng = np.random.default_rng(0)
    base, variances = rng.random((2, ITEMS), np.float32)
    factors, implicit = 0.2 * rng.standard_normal((2, ITEMS, SIZE), np.float32)
    factors[:, 0] = 1
    prior_mean, shape = 0.2 * rng.random((2, SIZE), np.float32)
    support = np.arange(1, ITEMS + 1, dtype=np.int32)
    vectors = ItemVectors(base, factors, support, np.append(np.float32(0.3), factors[0]))
    precision = 4 * np.eye(SIZE, dtype=np.float32) + 1
    scale = Standardisation(3.0, 2.0, -50.0, 50.0)
    return RatingScorer(scale, vectors, prior_mean, precision, implicit, variances, shape)


def rated(values, times=0):
    count = len(values)
    return History.of(np.arange(count), np.zeros(count), values, np.zeros(count) + times)


def predict(scorer, user_factors, items):
    items = np.array(items, np.int32)
    return scorer.predict(
        [user_factors], np.zeros_like(items), items, np.zeros(len(items), np.uint32)
    )


def width(scorer, user_factors, item):
    estimates = predict(scorer, user_factors, [item])
    return (estimates.highs - estimates.lows)[0]


def test_fold_in_matches_numpy(scorer):
    kinds = [Kind.RATING, Kind.VIEW, Kind.RATING, Kind.CLICK, Kind.DISMISS]
    history = History.of([3, 3, 8, 9, 10], kinds, [5, 0, 2, 0, 0], np.zeros(5))
    prior = scorer.prior_mean + scorer.implicit[[3, 8, 9]].sum(axis=0) / np.sqrt(3)
    z, targets = scorer.vectors.factors[[3, 8]], [1, -0.5] - scorer.vectors.base[[3, 8]]
    doubt = np.diag(scorer.variances[[3, 8]].sum() * scorer.variance_shape)
    matrix = scorer.prior_precision + z.T @ z + doubt
    expected = np.linalg.solve(matrix, scorer.prior_precision @ prior + targets @ z)

    user_factors = scorer.fold_in(history)

    np.testing.assert_allclose(user_factors.vector, expected, atol=1e-5)
    assert user_factors.count == 2


def test_predictions_match_numpy(scorer):
    raters = [scorer.fold_in(rated([1, 5])), scorer.fold_in(NO_HISTORY)]
    users, items = np.array([[1, 0, 0], [4, 7, UNKNOWN_ITEM]], np.int32)
    rows = np.vstack([np.c_[scorer.vectors.base, scorer.vectors.factors], scorer.vectors.untagged])
    floor, erratic, new_user, new_item = scorer.calibration

    estimates = scorer.predict(raters, users, items, np.zeros(3, np.uint32))

    for user, item, rating, low, high in zip(users, items, *estimates, strict=True):
        user_factors = raters[user]
        doubt = new_user / np.sqrt(1 + user_factors.count) + new_item / np.sqrt(2 + item)
        reach = 2 * np.sqrt(floor + erratic * user_factors.noise + doubt)
        assert rating == pytest.approx(
            3 + 2 * rows[item] @ np.append(1, user_factors.vector), abs=1e-5
        )
        assert (low, high) == pytest.approx((rating - reach, rating + reach), abs=1e-5)


def test_a_score_off_the_scale_keeps_an_interval(scorer):
    eager = UserFactors(np.array([100, 0, 0, 0, 0], np.float32), 5)
    ratings, lows, highs = predict(scorer, eager, [0])
    assert lows[0] < ratings[0] == highs[0] == 50


def test_the_interval_is_wider_with_less_history_and_for_an_erratic_rater(scorer):
    steady, erratic = (scorer.fold_in(rated([4 - gap, 4 + gap] * 20)) for gap in (0.5, 3))
    assert width(scorer, steady, 50) < width(scorer, erratic, 50)
    assert width(scorer, steady, 50) < width(scorer, scorer.fold_in(NO_HISTORY), 50)
    assert width(scorer, steady, 50) < width(scorer, steady, 0)
    assert width(scorer, steady, 0) < width(scorer, steady, UNKNOWN_ITEM)


def test_recency_follows_times_and_not_the_order_of_rows(scorer):
    def shift(history):
        moved = replace(scorer, recency=1.0).fold_in(history).vector[0]
        return moved - scorer.fold_in(history).vector[0]

    rising = np.linspace(1, 5, 40)
    assert shift(rated(rising, np.arange(40))) > 0.1
    assert shift(rated(rising, 40 - np.arange(40))) < -0.1
    assert shift(rated(rising, 7)) == 0


def test_items_newer_than_the_training_fold_in(scorer):
    scorer.vectors.update_from_tags(lambda _: (), np.arange(ITEMS, 100_000))
    low, high = (scorer.fold_in(History.of([99_999], [0], [value], [0])) for value in (1, 5))
    assert low.vector[0] < scorer.prior_mean[0] < high.vector[0]
