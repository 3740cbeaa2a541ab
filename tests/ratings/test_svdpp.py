import numpy as np

from app.data.feedback import NO_HISTORY, Kind
from app.ratings.models.classic.sgd import BiasSVD
from app.ratings.models.classic.svdpp import IMPLICIT_PENALTY, SVDpp, update_implicit
from tests.ratings.served import ask, error_of, history, rows, serve
from tests.synthetic import synthetic_ratings

LEFT, RIGHT = 10, 11  # items that are only ever viewed


def two_camps(kind):
    """Who has an event on LEFT likes the even items, and who has one on RIGHT the odd ones."""
    users, items = np.divmod(np.arange(300 * 11), 11)
    event = items == 10
    values = np.where(event, 0, np.where(users % 2 == items % 2, 5, 1))
    return rows(users, np.where(event, LEFT + users % 2, items), values, kinds=event * kind)


def test_what_users_touched_improves_on_bias_svd():
    assert error_of(SVDpp()) < error_of(BiasSVD())


def test_events_teach_it_and_move_a_user_who_has_no_rating():
    data = two_camps(Kind.VIEW)
    recommender = serve(SVDpp().fit(data), data)
    even, odd = ask(recommender, history([LEFT], kinds=Kind.CLICK), [0, 1])
    assert even > odd + 1
    dismissed = ask(recommender, history([LEFT], kinds=Kind.DISMISS), [0, 1])
    np.testing.assert_array_equal(dismissed, ask(recommender, NO_HISTORY, [0, 1]))


def test_dismissals_teach_it_nothing():
    assert not SVDpp().fit(two_camps(Kind.DISMISS)).scorer.implicit[[LEFT, RIGHT]].any()


def test_an_item_counts_once_however_it_was_touched():
    data = rows(0, [2, 1, 2, 2, 0], [5, 0, 0, 0, 0], kinds=[0, 1, 1, 3, 4])
    assert SVDpp().start(data).touched.tolist() == [1, 2]


def test_passes_reach_numpys_ridge_solution():
    data = synthetic_ratings(500, 50, 40)
    descent = SVDpp(factors=16, init_std=1).start(data)
    counts, vectors = descent.user_counts, descent.users.vectors
    state = vectors, descent.centres, descent.duals, descent.implicit
    for _ in range(30):
        update_implicit(counts, descent.starts, descent.touched, *state, 0)
    marks = np.zeros((data.user_count, 40))
    marks[data.users, data.items] = counts[data.users] ** -0.5
    weighted = marks.T * np.sqrt(counts)
    expected = np.linalg.solve(weighted @ marks + IMPLICIT_PENALTY * np.eye(40), weighted @ vectors)
    np.testing.assert_allclose(descent.implicit, expected, atol=1e-4)
    np.testing.assert_allclose(descent.centres, marks @ expected, atol=1e-4)
