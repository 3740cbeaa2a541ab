"""Each signal's kernels beside plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.feedback import History, Kind
from app.data.items import Item
from app.kernels import jit
from app.lists import log as log_module
from app.lists.catalogue import Catalogue
from app.lists.log import Log
from app.lists.ranker import Ranker
from app.lists.recommender import Recommender
from app.lists.signals.content import Content
from app.lists.signals.links import Near, Next, Ridge, link_strengths
from app.lists.signals.trend import HALF_LIVES, Trend
from app.lists.snapshot import Snapshot
from app.lists.taste import ALL, Grading
from app.lists.words import count_words, split_words
from app.training.held_out import catalogue_of
from tests.synthetic import synthetic_ratings

ITEMS = 80
RATINGS = synthetic_ratings(2000, 150, ITEMS)
DATA = replace(RATINGS, kinds=RATINGS.kinds + np.uint8(Kind.PURCHASE)).in_time_order()


def new_log():
    return Log(DATA, catalogue_of(DATA), Grading())


def dense(matrix):
    full = np.zeros((ITEMS, ITEMS))
    full[np.repeat(np.arange(ITEMS), np.diff(matrix.starts)), matrix.items] = matrix.weights
    return full


def columns_for(recommender, history):
    request = recommender.request(
        recommender.profile(history), np.ones(recommender.item_count, bool)
    )
    columns = recommender.ranker.candidates(request).columns
    return request.taste, dict(zip(recommender.ranker.column_numbers, columns, strict=True))


def untrained(items):
    return Recommender(
        Snapshot(None, Ranker.untrained(np.zeros(0, "f4"), Grading())), Catalogue(items)
    )


def test_pair_counts_match_a_sum_over_users():
    log = new_log()
    gram, near, following = np.zeros((3, ITEMS, ITEMS))
    for start, end in zip(log.summary.starts, log.summary.starts[1:], strict=False):
        items, ages = log.summary.items[start:end], log.summary.ages[start:end]
        pairs, products = np.ix_(items, items), np.outer(*[log.weights[start:end]] * 2)
        gaps = ages[:, None] - ages
        gram[pairs] += products
        near[pairs] += products * (1 + abs(gaps) / 5) ** -2.0 * (gaps != 0)
        following[pairs] += products * np.exp((1 - gaps) / 2) * ((gaps > 0) & (gaps <= 11))
    users = gram.diagonal() + 5
    assert log.pairs.gram == pytest.approx(gram, rel=1e-4)
    assert dense(log.pairs.near) == pytest.approx(near / np.sqrt(np.outer(users, users)), abs=1e-5)
    assert dense(log.pairs.next) == pytest.approx(following / users[:, None], abs=1e-5)


def test_an_item_keeps_its_strongest_links(monkeypatch):
    whole = dense(new_log().pairs.near)
    monkeypatch.setattr(log_module, "_MAX_NEAR", 10)
    kept = new_log().pairs.near.weights.reshape(ITEMS, 10)
    assert kept == pytest.approx(-np.sort(-whole)[:, :10])


def test_the_thread_count_does_not_change_the_links(monkeypatch):
    links = dense(new_log().pairs.near)
    monkeypatch.setattr(jit, "_thread_limit", 1)
    assert np.array_equal(dense(new_log().pairs.near), links)


def test_ridge_links_regress_each_item_on_the_others():
    log = new_log()
    links, gram = dense(Ridge.fit(log).matrix), log.pairs.gram.astype(float)
    penalty = 0.7 * len(DATA) ** 0.5 * np.eye(ITEMS - 1)
    expected = np.linalg.solve(gram[1:, 1:] + penalty, gram[1:, 0])
    assert links[:, 0] == pytest.approx([0, *expected], abs=1e-5)


@pytest.mark.parametrize("length", [1, 8])
@pytest.mark.parametrize("kind", [Near, Next, Ridge])
def test_link_columns_match_a_dense_product(kind, length, monkeypatch):
    monkeypatch.setattr(log_module, "_MAX_NEAR", 20)
    ranker = Ranker.fit(log := new_log())
    history = DATA.history(int(np.diff(DATA.user_starts).argmax())).select(slice(length))
    taste, columns = columns_for(Recommender(Snapshot(None, ranker), log.catalogue), history)
    links = dense(ranker.signal(kind).matrix)[taste.items]
    sums = taste.weights[:, ALL] @ links
    sums[taste.items] = 0
    roots = np.sign(sums) * np.sqrt(abs(sums))
    assert columns[f"{kind.NAME}_sum_all"] == pytest.approx(roots, abs=1e-4)
    assert columns[f"{kind.NAME}_all"] == pytest.approx((roots / roots.max()).clip(-1), abs=1e-3)
    strengths = link_strengths(
        ranker.signal(kind).matrix, taste.items, np.arange(ITEMS, dtype="i4"), ITEMS
    )
    assert abs(strengths.T) == pytest.approx(
        abs(links) / abs(links).max(axis=1, keepdims=True), abs=1e-5
    )


def test_repeat_columns_count_visits():
    day, recommender = 86_400, untrained(Item(key, str(key)) for key in range(3))
    times = [day, 2 * day, 2 * day + 5, 2 * day + 5, 9 * day]
    history = History.of([0, 0, 0, 1, 1], [3, 1, 3, 1, 1], [0] * 5, times)
    recommender.trend.add(history.times, history.items)
    _, columns = columns_for(recommender, history)
    assert columns["had"].tolist() == [1, 1, 0]
    assert columns["had_liking"] == pytest.approx([1, 0.3, 0])
    assert columns["had_share"] == pytest.approx([2 / 4, 2 / 4, 0])
    assert columns["had_lately"] == pytest.approx([np.exp(-0.5) + np.exp(-1), 1 + np.exp(-0.5), 0])
    assert columns["had_hours_ago"] == pytest.approx([np.log1p(7 * 24), 0, 0], abs=1e-3)


def test_the_trend_matches_a_decay_by_rank_whatever_the_order_of_arrival():
    rng = np.random.default_rng(0)
    times, items = (
        rng.integers(1, 9000, 20_000, np.uint32),
        rng.integers(600, size=20_000, dtype="i4"),
    )
    trend = Trend()
    for rows in np.array_split(np.argsort(times + rng.normal(0, 300, len(times))), 300):
        trend.add(times[rows], items[rows])
    order = np.argsort(-times.astype(int))
    for half_life, counts in zip(HALF_LIVES, trend.counts(np.arange(600, dtype="i4")), strict=True):
        weights = 2 ** (-np.arange(len(times)) / half_life)
        shared = np.bincount(times[order], weights) / np.bincount(times).clip(1)
        assert counts == pytest.approx(np.bincount(items, shared[times]), abs=1e-4)


def test_the_leaders_of_a_large_catalogue_match_a_full_sort():
    rng, trend, keys = np.random.default_rng(0), Trend(), np.arange(9000, dtype=np.int32)
    for step in range(30):
        times = np.arange(1, 101, dtype=np.uint32) + 100 * step
        trend.add(times, rng.integers(9000, size=100, dtype=np.int32))
        eligible = rng.random(9000) < (0.9, 0.4, 0.1)[step % 3]
        expected = np.argsort(-trend.counts(keys)[1] * eligible)[:5]
        assert trend.leaders(eligible, np.array([0, 5])).tolist() == expected.tolist()


def test_busy_seconds_after_the_first_all_count():
    trend = Trend()
    for second in range(1, 5):
        trend.add(np.full(3000, second, np.uint32), np.zeros(3000, np.int32))
    assert len(trend) == 9000


def test_a_bulk_load_with_one_time_is_no_trend():
    rows, running = (np.full(5000, 7, np.uint32), np.zeros(5000, np.int32)), Trend()
    running.add(*rows)
    for trend in (running, Trend(*rows)):
        assert not trend.counts(np.zeros(1, np.int32)).any()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Toy Story 4: L'ÉTÉ", ["toy", "story", "4", "l", "été"]),
        ("绿茶 iPhone壳", ["绿", "茶", "绿茶", "iphone", "壳"]),
        ("हिन्दी किताब।", ["हिन्दी", "किताब"]),
        ("Чёрный чай", ["чёрный", "чай"]),
        ("pizza🍕 ሰላም፡ዓለም።", ["pizza", "ሰላም", "ዓለም"]),
        ("ｶﾒﾗ", ["カメ", "メラ"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert split_words(text) == words


def test_likeness_matches_tf_idf_however_often_items_are_edited():
    rng, recommender = np.random.default_rng(0), untrained([])
    items = {}
    for step in range(300):
        key = min(step, int(rng.integers(20))) if step >= 20 else step
        title, description = (" ".join(map(str, rng.integers(15, size=n))) for n in (3, 6))
        items[key] = Item(key, str(key), title, description=description)
        recommender.follow(recommender.catalogue.apply([items[key]]))
    counts = np.array([[count_words(item)[str(w)] for w in range(15)] for item in items.values()])
    rows = (
        (1 + np.log(counts.clip(1))) * (counts > 0) * np.log(21 / ((counts > 0).sum(axis=0) + 0.5))
    )
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    profile = rows[:2].sum(axis=0)
    _, columns = columns_for(recommender, History.of([0, 1], [3, 3], [0, 0], [1, 1]))
    assert columns["content_all"] == pytest.approx(
        rows @ profile / np.linalg.norm(profile), abs=1e-5
    )
    assert len(recommender.catalogue.words.entries.words) < 4 * np.count_nonzero(counts)


def test_a_search_finds_the_eligible_items_that_share_a_word():
    recommender = untrained(Item(key, str(key), f"kind{key % 100} no{key}") for key in range(1000))
    profile = recommender.profile(History.of([7], [3], [0], [1]))
    request = recommender.request(profile, np.arange(1000) < 500)
    assert {*Content().assess(request).proposed} == {107, 207, 307, 407}


def test_a_narrow_filter_finds_an_old_item_behind_thousands_with_its_word():
    recommender = untrained(
        Item(key, str(key), "zebra" if key < 2 or key > 300 else "horse") for key in range(4000)
    )
    profile = recommender.profile(History.of([0], [3], [0], [1]))
    request = recommender.request(profile, np.arange(4000) <= 300)
    assert {*Content().assess(request).proposed} == {1}
