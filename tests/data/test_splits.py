from dataclasses import replace

import numpy as np
import pytest

from app.data.feedback import History, Kind, TrainingData
from app.data.splits import at_random, in_folds, latest
from tests.synthetic import synthetic_ratings

DATA = synthetic_ratings(2000, 100, 200)


def a_fifth(counts):
    return counts // 5


def test_a_random_split_holds_its_share_and_follows_its_seed():
    held = at_random(DATA, 0.25, seed=1)
    assert held.sum() == 500
    assert (held == at_random(DATA, 0.25, seed=1)).all()
    assert (held != at_random(DATA, 0.25, seed=2)).any()


def test_every_row_is_in_exactly_one_fold():
    folds = np.array(in_folds(DATA, 3))
    assert (folds.sum(axis=0) == 1).all()
    assert np.ptp(folds.sum(axis=1)) <= 1


def test_latest_holds_each_users_last_rows():
    held = latest(DATA, a_fifth)
    for user in np.unique(DATA.users):
        times, mine = DATA.times[DATA.users == user], held[DATA.users == user]
        assert mine.sum() == len(mine) // 5
        assert (times[mine] >= times[~mine].max()).all()


def test_equal_times_carry_no_order():
    held = latest(replace(DATA, times=np.zeros_like(DATA.times)), a_fifth)
    places = (np.arange(len(DATA)) - DATA.user_starts[DATA.users] + 0.5)[held]
    assert np.mean(places / np.bincount(DATA.users)[DATA.users[held]]) == pytest.approx(
        0.5, abs=0.06
    )


@pytest.mark.parametrize("split", [lambda d: at_random(d, 0.3), lambda d: latest(d, a_fifth)])
def test_a_view_stays_with_the_purchase_that_followed_it(split):
    kinds = np.tile([Kind.VIEW, Kind.PURCHASE], len(DATA))
    rows = History.of(DATA.items.repeat(2), kinds, 0 * kinds, DATA.times.repeat(2) + kinds)
    held = split(TrainingData.of(DATA.users.repeat(2), rows, DATA.item_tags))
    assert held.any()
    assert (held[::2] == held[1::2]).all()
