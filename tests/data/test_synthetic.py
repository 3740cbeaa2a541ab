import numpy as np

from app.data.batch import slots
from tests.synthetic import synthetic_ratings


def test_ratings_are_distinct_skewed_and_seeded():
    data = synthetic_ratings(20_000, 1000, 2000)
    assert len(np.unique(slots(data.users, data.kinds, data.items))) == 20_000
    assert set(data.values) == {1, 2, 3, 4, 5}
    assert np.sort(np.bincount(data.items))[-200:].sum() > 0.35 * len(data)
    assert np.array_equal(data.values, synthetic_ratings(20_000, 1000, 2000).values)
