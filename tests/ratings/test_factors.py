from pathlib import Path

import numpy as np
import pytest

from app.data.errors import TrainingFailed
from app.ratings.models.classic.als import AlternatingBiasSVD
from app.ratings.models.classic.factors import counts_of
from app.ratings.models.classic.truncated_svd import TruncatedSVD
from app.ratings.models.registry import build_model
from tests.ratings.served import TEST, TRAIN, ask, predictions, rmse, rows, serve

CLASSIC = ["funk-svd", "bias-svd", "bias-svd-als", "svdpp", "time-svdpp", "truncated-svd"]


@pytest.mark.parametrize("name", CLASSIC)
def test_sparse_rows_are_left_out_and_still_served(name):
    fit = build_model(name, {"min_user_ratings": 20, "min_item_ratings": 70}).fit(TRAIN)
    user_counts, item_counts = counts_of(TRAIN)
    np.testing.assert_array_equal(fit.scorer.vectors.support > 0, item_counts >= 70)
    assert not fit.user_vectors[user_counts < 20].any()
    for dropped in user_counts[TEST.users] < 20, item_counts[TEST.items] < 70:
        test = TEST.select(dropped)
        served = rmse(predictions(serve(fit, TRAIN), TRAIN, test), test)
        assert served < rmse(TRAIN.values.mean(), test)


def test_minimums_that_leave_nothing_are_an_error():
    with pytest.raises(TrainingFailed, match="min_item_ratings=9999"):
        build_model("bias-svd", {"min_item_ratings": 9999}).fit(TRAIN)


def test_als_solves_each_item_as_numpy_does():
    fit = AlternatingBiasSVD(factors=5, epochs=3, penalty=0.1).fit(TRAIN)
    users, items, errors = fit.user_vectors, fit.scorer.vectors, []
    for item in range(TRAIN.item_count):
        rated = TRAIN.select(TRAIN.items == item)
        design = np.column_stack([users[rated.users, :-1], np.ones(len(rated))])
        targets = fit.scorer.standardised(rated.values) - users[rated.users, -1]
        ridge = 0.1 * len(rated) * np.eye(6)
        solved = np.linalg.solve(design.T @ design + ridge, design.T @ targets)
        np.testing.assert_allclose([*items.factors[item, :-1], items.base[item]], solved, atol=1e-4)
        errors += list(targets - design @ solved)
    expected = fit.scorer.scale.std * np.sqrt(np.mean(np.square(errors)))
    assert fit.curve[-1].train_rmse == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rank", [3, 50])
def test_the_raw_svd_is_the_textbook_one(rank):
    rng = np.random.default_rng(0)
    matrix = rng.uniform(-5, 5, (12, 9)) * (rng.random((12, 9)) < 0.7)
    data = rows(*matrix.nonzero(), matrix[matrix != 0])
    recommender = serve(TruncatedSVD(factors=rank, raw=True).fit(data), data)
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    expected = (u[:, :rank] * s[:rank] @ vt[:rank]).clip(matrix.min(), matrix.max())
    served = [ask(recommender, data.history(user), range(9)) for user in range(12)]
    np.testing.assert_allclose(served, expected, atol=1e-3)


@pytest.mark.parametrize("name", CLASSIC)
def test_every_setting_is_in_the_manual(name):
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    assert not [key for key in type(build_model(name)).model_fields if f"`{key}`" not in manual]
