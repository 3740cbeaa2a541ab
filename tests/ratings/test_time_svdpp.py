from dataclasses import replace

import numpy as np
import pytest

from app.data.feedback import NO_HISTORY
from app.ratings.drift import DAY, YEAR, offsets_of, periods_of
from app.ratings.models.classic.svdpp import SVDpp, TimeSVDpp
from tests.ratings.served import TRAIN, ask, error_of, history, predictions, serve, split
from tests.synthetic import FIRST_TIME, LAST_TIME, synthetic_ratings


@pytest.fixture(scope="module")
def recommender():
    return serve(TimeSVDpp().fit(TRAIN), TRAIN)


@pytest.mark.parametrize("change", ["items", "users", "tastes", "days"])
def test_it_learns_each_kind_of_change(change):
    data, rng = synthetic_ratings(20_000, 400, 200), np.random.default_rng(0)
    late = (data.times - (FIRST_TIME + LAST_TIME) / 2) / (LAST_TIME - FIRST_TIME)
    users, items = rng.normal(size=400)[data.users], rng.normal(size=200)[data.items]
    if change == "days":
        visit = rng.integers(4, size=len(data))
        data = replace(data, times=(FIRST_TIME + visit * DAY).astype(np.uint32))
        shift = 0.7 * rng.normal(size=(400, 4))[data.users, visit]
    else:
        quality = (np.bincount(data.items, data.values * (data.users % 2 - 0.5)) > 0)[data.items]
        shift = (
            3 * late * {"items": items, "users": users, "tastes": users * (2 * quality - 1)}[change]
        )
    train, test = split(replace(data, values=(data.values + shift).astype(np.float32)))
    assert error_of(TimeSVDpp(), train, test) < 0.97 * error_of(SVDpp(), train, test)


def test_without_timestamps_it_is_svdpp():
    undated = replace(TRAIN, times=TRAIN.times * 0)
    found = (predictions(serve(kind().fit(undated), undated)) for kind in (SVDpp, TimeSVDpp))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("known", [NO_HISTORY, TRAIN.history(0)])
def test_a_time_outside_the_data_never_extrapolates(recommender, known):
    def at(time):
        return ask(recommender, known, range(200), time)

    np.testing.assert_array_equal(at(LAST_TIME + 2 * DAY), at(LAST_TIME + 50 * YEAR))
    np.testing.assert_array_equal(at(FIRST_TIME - 2 * DAY), at(1))
    assert not np.array_equal(at(FIRST_TIME), at(LAST_TIME))


def test_a_bad_day_lasts_a_day(recommender):
    today = LAST_TIME + YEAR
    known = history(range(30), [4] * 20 + [1] * 10, [today - 9 * DAY] * 20 + [today] * 10)
    now, later = (ask(recommender, known, range(30, 200), time) for time in (today, today + DAY))
    assert now.mean() < later.mean() - 0.3


def test_fold_in_matches_one_ridge_solve_in_numpy(recommender):
    scorer, rng = recommender.ratings, np.random.default_rng(0)
    day = rng.integers(4, size=30)
    known = history(range(30), rng.integers(1, 6, 30), FIRST_TIME + day * YEAR)
    factors, offsets = scorer.vectors.factors[:30], offsets_of(known.times, known.times.mean())
    design = np.column_stack([factors, offsets[:, None] * factors, np.eye(4)[day]])
    size, mean = factors.shape[1], scorer.expected_vector(known)
    precision = np.eye(2 * size + 4) * scorer.day_precision
    precision[:size, :size] = scorer.prior_precision
    precision[size:-4, size:-4] = scorer.slope_precision
    periodic = scorer.period_biases[periods_of(known.times, scorer.period_starts), known.items]
    targets = scorer.standardised(known.values) - scorer.vectors.base[:30] - periodic
    solved = np.linalg.solve(design.T @ design + precision, design.T @ (targets - factors @ mean))
    user_factors = scorer.fold_in(known)
    found = np.concatenate(
        [user_factors.vector - mean, user_factors.slope, user_factors.day_biases]
    )
    np.testing.assert_allclose(found, solved, atol=1e-4)
