"""What every rating model promises."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app.data.errors import InvalidInput
from app.data.feedback import NO_HISTORY, History, Kind, TrainingData
from app.data.items import Item
from app.lists.query import ListQuery
from app.lists.ranker import most_popular
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.biases import Biases
from app.ratings.models.registry import MODELS, build_model
from app.ratings.scorer import UNKNOWN_ITEM
from app.training.held_out import catalogue_of
from tests.ratings.served import (
    TEST,
    TRAIN,
    ask,
    error_of,
    history,
    on_one_thread_and_three,
    predictions,
    rmse,
    rows,
    serve,
)

pytestmark = pytest.mark.parametrize("name", MODELS)

TINY = {
    "one rating": rows([0], [0], [4]),
    "one user": rows(0, range(40), np.arange(40) % 5 + 1),
    "one item": rows(range(40), [0], np.arange(40) % 5 + 1),
    "constant": rows([0, 0, 1, 2], [0, 1, 1, 2], 3),
    "rows missing": rows([1, 1, 4], [2, 5, 2], [1, 5, 2], item_count=9),
    "one dated": rows([0, 0, 1], [0, 1, 1], [1, 5, 2], times=[0, 2**32 - 1, 0]),
    "one rating, and events": rows([0, 0, 1, 2], [0, 0, 1, 1], [4, 0, 0, 0], 9, [0, 1, 3, 4]),
}


@cache
def fitted(name):
    return build_model(name).fit(TRAIN)


def test_it_beats_the_biases_alone(name):
    assert rmse(predictions(serve(fitted(name), TRAIN))) < error_of(Biases())


@pytest.mark.parametrize(("stretch", "shift"), [(5, -15), (0.01, 0), (20, 1000)])
def test_the_scale_makes_no_difference(name, stretch, shift):
    train, test = (replace(part, values=part.values * stretch + shift) for part in (TRAIN, TEST))
    usual = rmse(predictions(serve(fitted(name), TRAIN)))
    assert error_of(build_model(name), train, test) / stretch == pytest.approx(usual, rel=0.01)


@pytest.mark.parametrize("case", TINY)
def test_tiny_data_gets_answers_within_its_range(name, case):
    data = TINY[case]
    fit, values = build_model(name).fit(data), data.ratings().values
    Snapshot(fit.scorer, most_popular(data.interest_counts())).write(
        io.BytesIO()
    )  # refuses what is not finite
    recommender = serve(fit, data)
    for known in NO_HISTORY, *map(data.history, range(data.user_count)):
        predicted = ask(recommender, known, [UNKNOWN_ITEM, *range(data.item_count)], time=10**9)
        assert ((values.min() <= predicted) & (predicted <= values.max())).all()


def test_a_wild_rating_does_not_stop_training(name):
    values = TRAIN.values.copy()
    values[0] = 1e6
    wild = replace(TRAIN, values=values)
    assert np.isfinite(predictions(serve(build_model(name).fit(wild), wild), wild)).all()


def test_the_seed_fixes_the_result_whatever_the_threads(name):
    np.testing.assert_array_equal(*on_one_thread_and_three(build_model(name), TRAIN))


def test_a_snapshot_gives_the_same_answers_and_holds_no_user(name):
    file = io.BytesIO()
    Snapshot(fitted(name).scorer, most_popular(TRAIN.interest_counts())).write(file)
    file.seek(0)
    assert not any(TRAIN.user_count in array.shape for array in np.load(file).values())
    file.seek(0)
    loaded = Recommender(Snapshot.read(file), catalogue_of(TRAIN))
    np.testing.assert_array_equal(predictions(loaded), predictions(serve(fitted(name), TRAIN)))


def test_fold_in_is_as_good_as_the_trained_vectors(name):
    train, test = (replace(part, times=part.times * 0) for part in (TRAIN, TEST))
    fit = build_model(name).fit(train)
    served = rmse(predictions(serve(fit, train), train, test))
    items, (mean, std, lowest, highest) = fit.scorer.vectors, fit.scorer.scale
    products = (items.factors[test.items] * fit.user_vectors[test.users]).sum(axis=1)
    trained = np.clip(mean + std * (items.base[test.items] + products), lowest, highest)
    assert served < 1.01 * rmse(trained)


def test_a_new_users_ratings_count_at_once(name):
    recommender, rated, others = serve(fitted(name), TRAIN), range(20), range(20, 200)
    high, unknown, low = (
        ask(recommender, known, others).mean()
        for known in (history(rated, 5), NO_HISTORY, history(rated, 1))
    )
    assert high - 0.3 > unknown > low + 0.3
    assert unknown == pytest.approx(TRAIN.values.mean(), abs=0.25)


def test_items_added_after_training_are_served(name):
    recommender = serve(build_model(name).fit(TRAIN), TRAIN)
    recommender.catalogue.apply([Item(200, "new"), Item(201, "newer")])
    recommender.follow(np.array([200, 201], np.int32))
    known = history([3, 200], 4, times=[1_600_000_000, 1_800_000_000])
    unknown, new = ask(recommender, known, [UNKNOWN_ITEM, 201], time=1_800_000_000)
    assert new == pytest.approx(unknown, abs=1e-4)
    assert 3 < new < 4.5


def test_lists_by_rating_agree_with_predictions(name):
    recommender = serve(fitted(name), TRAIN)
    profile = recommender.profile(TRAIN.history(0))
    listing = recommender.recommend(profile, ListQuery(rank_by="rating"))
    np.testing.assert_allclose(listing.scores.clip(1, 5), listing.predicted_ratings, atol=1e-3)


def test_events_never_become_ratings(name):
    events = History.of(TEST.items, TEST.items % 4 + Kind.VIEW, TEST.values * 0, TEST.times)
    mixed = History(*map(np.concatenate, zip(TRAIN.rows, events, strict=True)))
    data = TrainingData.of(np.concatenate([TRAIN.users, TEST.users]), mixed, TRAIN.item_tags)
    fit = build_model(name).fit(data)
    assert fit.scorer.scale == fitted(name).scorer.scale
    assert rmse(predictions(serve(fit, data), data)) < error_of(Biases())


def test_it_reports_progress_and_a_curve(name):
    shares = []
    fit = build_model(name).fit(TRAIN, lambda stage, done: shares.append(done))
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert 0 < fit.curve[-1].train_rmse < TRAIN.values.std()


def test_its_settings_are_described_and_checked(name):
    model = build_model(name)
    assert all(field.description for field in type(model).model_fields.values())
    assert model.grid
    for setting, values in model.grid.items():
        for value in values:
            assert getattr(build_model(name, {setting: value}), setting) == value
    with pytest.raises(InvalidInput, match="factors"):
        build_model(name, {"factors": -1})
