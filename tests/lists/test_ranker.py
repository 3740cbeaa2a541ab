from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from app.data.feedback import NO_HISTORY, History, Kind, TrainingData
from app.kernels import jit
from app.lists.signals import links_fit
from app.lists.signals.links_fit import SEQUENCE_REACH, Cooccurrence, Ridge
from app.lists.signals.relevance import Ranker
from app.lists.signals.relevance_fit import RankerSettings, choose_settings, fit_ranker
from app.lists.signals.weights import Grading, signals_of
from tests.synthetic import synthetic_ratings

DATA = synthetic_ratings(20_000, 700, 400)


def best(ranker, history, n=10):
    eligible = np.ones(len(ranker.vectors.base), bool)
    eligible[history.items] = False
    return ranker.top(ranker.taste(history), eligible, n)[0]


def hits(ranker, train, test):
    return sum(
        np.isin(best(ranker, train.history(user)), test.history(user).items).sum()
        for user in range(train.user_count)
    )


def as_events(data, kind):
    return replace(data, kinds=np.full_like(data.kinds, kind), values=np.zeros_like(data.values))


def purchases(users, items, times, item_count):
    rows = History.of(items, np.full(len(items), Kind.PURCHASE), np.zeros(len(items)), times)
    return TrainingData.of(users, rows, [()] * item_count)


@pytest.fixture
def small_head(monkeypatch):
    monkeypatch.setattr(links_fit, "head_size", lambda rows: 30)


@pytest.fixture
def counted(small_head):
    """Cooccurrence, and the same as dense G and Q."""
    data = synthetic_ratings(1500, 150, 70)
    data = replace(data, times=data.times // 20_000_000)
    signals = signals_of(data.rows, data.user_starts, Grading())
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(data)).astype("f4")
    matrix = sp.csr_array((weights, signals.items, signals.starts.astype("i4")), (150, 70))
    following = np.zeros((70, 70))
    for rows in map(slice, signals.starts[:-1], signals.starts[1:]):
        gaps = (signals.ages[rows, None] - signals.ages[rows]).astype(int)
        products = np.outer(weights[rows], weights[rows]) * np.exp(-gaps / SEQUENCE_REACH)
        following[np.ix_(signals.items[rows], signals.items[rows])] += products * (gaps > 0)
    dense = matrix.toarray()
    return Cooccurrence(signals, matrix), dense.T @ dense, following


def test_pairs_match_dense_products(counted):
    pairs, together, following = counted
    head = np.ix_(pairs.head, pairs.head)
    assert pairs.together == pytest.approx(together[head], abs=1e-3)
    assert pairs.following == pytest.approx(following[head], abs=1e-3)

    closeness = (together + following) / np.sqrt(np.diag(together) + 20)
    closeness[head] = 0
    np.fill_diagonal(closeness, 0)
    nearest = np.take_along_axis(closeness, pairs.neighbours, 1)
    assert nearest == pytest.approx(-np.sort(-closeness)[:, : nearest.shape[1]], abs=1e-3)


@pytest.mark.parametrize("sequence", [0, 0.5])
def test_head_links_are_the_ridge_of_each_item_on_the_others(counted, sequence):
    pairs, together, following = counted
    targets = (1 - sequence) * together + sequence * pairs.order_gain * following
    item, others = pairs.head[0], pairs.head[1:]
    system = together[np.ix_(others, others)] + 10 * np.eye(len(others))

    links = Ridge(pairs, 10.0).links(sequence, 1.0).toarray()

    assert links[others, item] == pytest.approx(
        np.linalg.solve(system, targets[others, item]), abs=1e-4
    )
    assert not links.diagonal().any()


@pytest.mark.parametrize("data", [DATA, as_events(DATA, Kind.VIEW)], ids=["ratings", "views"])
def test_lists_beat_the_bestsellers_though_most_items_are_in_the_tail(data, small_head):
    held = np.random.default_rng(0).random(len(data)) < 0.2
    train, test = data.select(~held), data.select(held)
    popular = Ranker.by_popularity(np.bincount(train.items, minlength=400).astype("f4"))
    ranker = fit_ranker(train, choose_settings(train))
    assert hits(ranker, train, test) > 1.5 * hits(popular, train, test)


def test_order_is_used_only_where_it_says_something():
    """Users walk along the catalogue, one item after the other."""
    users, steps = np.divmod(np.arange(300 * 10), 10)
    items = (np.random.default_rng(0).integers(100, size=300)[users] + steps) % 100
    ordered, undated = (purchases(users, items, times, 100) for times in (steps + 1, steps * 0 + 9))

    ranker = fit_ranker(ordered, choose_settings(ordered))
    walk = purchases([0] * 5, [50, 51, 52, 53, 54], [1, 2, 3, 4, 5], 100).rows
    assert best(ranker, walk, 2).tolist() == [55, 56]
    settings = choose_settings(undated)
    assert settings.recency == settings.sequence == settings.trend == 0


def test_popular_means_recent_and_liked():
    items = np.repeat([0, 1, 2], [30, 20, 40])
    values, times = np.repeat([5, 5, 1], [30, 20, 40]), np.repeat([1, 9, 9], [30, 20, 40])
    data = TrainingData.of(range(90), History.of(items, [0] * 90, values, times), [()] * 3)
    assert best(fit_ranker(data, RankerSettings()), NO_HISTORY).tolist() == [1, 0, 2]


def test_the_thread_count_does_not_change_the_links(monkeypatch):
    links = []
    for threads in (1, 3):
        monkeypatch.setattr(jit, "_thread_limit", threads)
        links.append(fit_ranker(DATA, RankerSettings(sequence=0.3)).links)
    assert all(map(np.array_equal, *links))


@pytest.mark.parametrize(
    ("users", "items", "kinds", "values"),
    [
        ([], [], [], []),
        ([0], [0], [Kind.RATING], [4]),
        ([0], [0], [Kind.DISMISS], [0]),
        ([0, 1, 4], [1, 1, 1], [0, 0, 0], [0.1, 0.1, 0.1]),
        ([2, 2, 2], [0, 1, 1], [Kind.RATING, Kind.VIEW, Kind.PURCHASE], [-3, 0, 0]),
    ],
)
def test_scraps_of_data_give_default_settings_and_full_lists(users, items, kinds, values):
    data = TrainingData.of(users, History.of(items, kinds, values, range(len(users))), [("a",)] * 3)
    assert choose_settings(data) == RankerSettings()
    ranker = fit_ranker(data, RankerSettings(sequence=0.5, trend=1))
    assert np.isfinite(ranker.links.weights).all()
    assert np.isfinite(ranker.vectors.factors).all()
    assert sorted(best(ranker, History.of([0], [0], [2], [1]))) == [1, 2]
