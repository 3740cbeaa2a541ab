import numpy as np
import pytest

from app.kernels.top import best_of_columns, first_eligible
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
    eligible = rng.random(900) < share
    expected = base + factors @ query
    order = [row for row in np.argsort(-expected[:900], kind="stable") if eligible[row]][:n]

    vectors = ItemVectors(base, factors, np.ones(1000, "i4"), np.zeros(1 + size, "f4"))
    rows, scores = vectors.top(base, query, eligible, n)

    assert rows.tolist() == order
    assert scores.tolist() == expected[order].tolist()


def test_an_item_covered_later_is_not_skipped():
    tag_rows = np.array([[0, 50, 0]], "f4")
    factors = np.random.default_rng(0).normal(size=(600, 2)).astype("f4")
    base, support = np.zeros(600, "f4"), np.ones(600, "i4")
    vectors = ItemVectors(base, factors, support, np.zeros(3, "f4"), ["big"], tag_rows)
    vectors.update_from_tags(lambda _: ["big"], np.array([600], "i4"))

    rows, _ = vectors.top(vectors.base, np.array([1, 0], "f4"), np.ones(601, bool), 1)

    assert rows.tolist() == [600]


def test_the_best_of_each_column_match_a_sort():
    rng = np.random.default_rng(0)
    rows, values = rng.permutation(300).astype("i4"), rng.normal(size=(300, 4))
    eligible, counts = rng.random(250) < 0.5, np.array([5, 0, 200])
    expected = [
        [rows[n] for n in np.argsort(-column) if column[n] > 0 and eligible[rows[n] :][:1].any()][
            :count
        ]
        for column, count in zip(values.T, counts, strict=False)
    ]
    assert best_of_columns(rows, values, eligible, counts).tolist() == expected[0] + expected[2]


@pytest.mark.parametrize("length", [0, 60, 100, 130])
@pytest.mark.parametrize("n", [0, 5, 200])
def test_the_first_eligible_rows_match_a_filter(length, n):
    rng = np.random.default_rng(0)
    order, eligible = rng.permutation(length).astype("i4"), rng.random(100) < 0.3
    rows = np.append(order[order < 100], np.arange(length, 100))
    assert first_eligible(order, eligible, n).tolist() == rows[eligible[rows]][:n].tolist()
