import numpy as np
import pytest

from app.data.feedback import History, Kind
from app.lists.taste import ALL, LAST, MAX_ITEMS, RECENT, UNLIKED, Grading, taste_of

STARS = Grading(1.0, 5.0, 3.5, 1.0)


def taste(items, kinds, values, times):
    return taste_of(History.of(items, kinds, values, times), STARS, 5000)


def test_grades_match_the_higher_of_scale_and_spread():
    ratings = np.linspace(0, 6, 50, dtype=np.float32)
    by_scale = np.interp(ratings, [1, 2, 3, 4, 5], [-1, -0.6, 0, 0.7, 1])
    by_spread = np.minimum(0.45 + 0.55 * (ratings - 3.5), 1)
    assert STARS.grades(ratings) == pytest.approx(np.maximum(by_scale, by_spread), abs=1e-6)


def test_four_stars_is_a_like_where_nearly_all_are_fives():
    one, four, five = Grading(1.0, 5.0, 4.88, 0.45).grades(np.array([1, 4, 5], np.float32))
    assert one == -1 < 0.5 < four < five


def test_the_top_of_the_ratings_in_use_is_a_like_on_a_scale_that_is_too_wide():
    assert Grading(0.0, 10.0, 3.5, 1.0).grades(np.array([5], np.float32)) == 1


def test_the_most_telling_row_speaks_for_an_item():
    kinds = [Kind.PURCHASE, Kind.VIEW, Kind.RATING, Kind.LIKE, Kind.CART, Kind.CLICK]
    found = taste([1, 1, 2, 2, 3, 3], kinds, [0, 0, 1, 0, 0, 0], [1, 2, 3, 4, 5, 6])
    assert found.items.tolist() == [3, 2, 1]
    assert found.likings == pytest.approx([0.8, -0.925, 1])


def test_weights_match_a_decay_by_place_that_a_basket_shares():
    found = taste(range(6), [Kind.PURCHASE] * 6, [0] * 6, [1, 2, 3, 3, 3, 4])
    for span, reach in (LAST, 0.3), (RECENT, 4), (ALL, 100):
        expected = np.exp(-np.arange(6) / reach)
        expected[1:4] = expected[1:4].mean()
        assert found.weights[:, span] == pytest.approx(expected / expected.sum(), abs=1e-5)
    assert not found.weights[:, UNLIKED].any()


@pytest.mark.parametrize(("kind", "has_order"), [(Kind.RATING, False), (Kind.CLICK, True)])
def test_ratings_of_one_sitting_have_no_order_but_clicks_do(kind, has_order):
    weights = taste(range(12), [kind] * 12, [5] * 12, np.arange(12) + 1000).weights
    assert (np.ptp(weights, axis=0).max() > 0) == has_order


def test_a_long_history_keeps_its_latest_items_whatever_the_order_of_rows():
    items = np.random.default_rng(0).permutation(3000)
    found = taste(items, [Kind.VIEW] * 3000, [0] * 3000, items + 1)
    assert found.items.tolist() == list(range(2999, 2999 - MAX_ITEMS, -1))
