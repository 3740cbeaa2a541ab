import numpy as np

from app.ratings.models.tags import item_vectors

EFFECTS = {"noir": 1.0, "comedy": -1.0, "short": 0.0}


def test_an_item_without_feedback_gets_what_its_tags_explain():
    tags = [("noir", "short"), ("comedy", "short"), ("noir", "comedy"), ("short",), ()] * 200
    base = np.array([sum(map(EFFECTS.get, own)) / max(len(own), 1) for own in tags], np.float32)
    vectors = item_vectors(base, -2 * base[:, None], np.ones(len(tags), np.int32), tags)

    np.testing.assert_allclose(vectors.rows_for([["noir"]])[0], [1, -2], atol=0.1)
    np.testing.assert_allclose(vectors.rows_for([["comedy", "short"]])[0], [-0.5, 1], atol=0.1)


def test_items_without_support_teach_nothing():
    base = np.array([1, 3, 100], np.float32)
    vectors = item_vectors(base, base[:, None], np.array([1, 1, 0]), [(), (), ("noir",)])
    assert vectors.rows_for([["noir"]])[0].tolist() == [2, 2]
