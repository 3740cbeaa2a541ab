import numpy as np
import pytest

from app.data.metrics import Sample, coverage, list_metrics, rating_metrics


def one_list(hits, relevant, gains=None, best=None):
    hits = np.array([hits], float)
    gains, best = np.array([gains or hits[0]]), np.array([best or hits[0]])
    return {k: v[0] for k, v in list_metrics(hits, np.array([relevant]), gains, best).items()}


def test_precision_recall_and_f1_by_hand():
    scores = one_list([item in "BCF" for item in "ABCDE"], relevant=3)
    assert scores["precision"] == pytest.approx(0.4)
    assert scores["recall"] == pytest.approx(2 / 3)
    assert scores["f1"] == pytest.approx(0.5)


def test_ndcg_by_hand():
    assert one_list([0, 1, 0, 1, 1], relevant=3)["ndcg"] == pytest.approx(0.6797, abs=5e-5)


def test_a_full_list_of_hits_is_perfect_however_many_are_relevant():
    assert one_list([1, 1, 1], relevant=50)["ndcg"] == pytest.approx(1)


def test_graded_ndcg_by_hand():
    scores = one_list([0, 1, 0], 1, gains=[0.5, 1, 0], best=[1, 0.5, 0.25])
    assert scores["graded_ndcg"] == pytest.approx((0.5 + 0.63093) / (1 + 0.31546 + 0.125), abs=1e-4)


def test_rmse_and_mae_by_hand():
    terms = rating_metrics(np.array([3.0, -4.0, 0.0, 0.0]))
    assert terms["rmse"].mean() == pytest.approx(2.5)
    assert terms["mae"].mean() == pytest.approx(1.75)
    assert rating_metrics(np.zeros(2))["rmse"].mean() == 0


def test_coverage_ignores_padding():
    assert coverage(np.array([[0, 1], [1, -1]]), 8) == 0.25


def test_the_standard_error_matches_the_spread_over_repeated_samples():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(200), 10)

    def score():
        errors = rng.normal(size=2000) * rng.uniform(0.2, 2, 200)[users]  # some users are erratic
        return Sample.of(rating_metrics(errors)["rmse"], users, 200).score()

    values, errors = np.array([score() for _ in range(400)]).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)


def test_one_user_gives_no_standard_error():
    assert Sample.of(np.array([1.0, 3.0]), np.array([4, 4]), 5).score() == (2, None)
