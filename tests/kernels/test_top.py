import numpy as np
import pytest

from app.kernels.top import Boosts
from app.ratings.vectors import ItemVectors


@pytest.mark.parametrize("size", [0, 1, 7, 32])
@pytest.mark.parametrize("n", [0, 1, 10, 2000])
@pytest.mark.parametrize("share", [0.02, 1])
def test_top_matches_a_full_sort_with_ties_to_the_lower_row(size, n, share):
    rng = np.random.default_rng(size)
    # Small whole numbers make sums exact, and ties common.
    factors = rng.integers(-2, 3, (1000, size)).astype("f4") * (rng.random((1000, 1)) < 0.3)
    factors[:, :1] = 1
    base, query = rng.integers(9, size=1000).astype("f4"), rng.integers(-2, 3, size).astype("f4")
    boosts = Boosts(rng.permutation(1000)[:50].astype("i4"), rng.integers(-9, 9, 50).astype("f4"))
    eligible = rng.random(900) < share
    expected = base + factors @ query
    expected[boosts.rows] += boosts.amounts
    order = [row for row in np.argsort(-expected[:900], kind="stable") if eligible[row]][:n]

    vectors = ItemVectors(base, factors, np.ones(1000, "i4"), np.zeros(1 + size, "f4"))
    rows, scores = vectors.top(base, query, eligible, n, boosts)

    assert rows.tolist() == order
    assert scores.tolist() == expected[order].tolist()


def test_an_item_covered_later_is_not_skipped():
    tag_rows = np.array([[0, 50, 0]], "f4")
    factors = np.random.default_rng(0).normal(size=(600, 2)).astype("f4")
    base, support = np.zeros(600, "f4"), np.ones(600, "i4")
    vectors = ItemVectors(base, factors, support, np.zeros(3, "f4"), ["big"], tag_rows)
    vectors.update_from_tags([()] * 600 + [("big",)], np.array([600], "i4"))

    rows, _ = vectors.top(vectors.base, np.array([1, 0], "f4"), np.ones(601, bool), 1)

    assert rows.tolist() == [600]
