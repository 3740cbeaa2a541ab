import io
from collections import Counter

import numpy as np
import pytest

from app.data.feedback import NO_HISTORY, History, Kind
from app.data.items import Item
from app.lists.catalogue import Catalogue, Filters
from app.lists.query import ListQuery
from app.lists.ranker import Ranker
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.lists.taste import Grading
from app.ratings.models.registry import build_model
from app.ratings.scorer import UNKNOWN_ITEM
from app.training.backtest import train_ranker
from tests.synthetic import synthetic_ratings

ITEMS = 600
DATA = synthetic_ratings(50_000, 1500, ITEMS)
FAVOURITE = int(np.bincount(DATA.items).argmax())
GENRE = DATA.item_tags[FAVOURITE]
OTHER_GENRE = next(tags for tags in DATA.item_tags if tags != GENRE)
ORDERS = pytest.mark.parametrize("rank_by", ["relevance", "rating"])


@pytest.fixture(scope="module")
def saved():
    file = io.BytesIO()
    scorer = build_model("bias-svd-als").fit(DATA).scorer
    Snapshot(scorer, train_ranker(DATA, catalogue_of(DATA.item_tags))[0]).write(file)
    return file.getvalue()


@pytest.fixture
def recommender(saved):
    return Recommender(Snapshot.read(io.BytesIO(saved)), catalogue_of(DATA.item_tags))


def catalogue_of(item_tags):
    return Catalogue(Item(key, str(key), tags=tags) for key, tags in enumerate(item_tags))


def add(recommender, tags):
    key = recommender.item_count
    recommender.catalogue.apply([Item(key, str(key), tags=tags)])
    recommender.follow(np.array([key], np.int32))
    return key


def listed(recommender, history, **query):
    return recommender.recommend(recommender.profile(history), ListQuery(**query))


def one(item, kind=Kind.RATING, value=5):
    return History.of([item], [kind], [value if kind == Kind.RATING else 0], [1])


def in_genre(items, genre=GENRE):
    return sum(DATA.item_tags[item] == genre for item in items if item < ITEMS)


@ORDERS
def test_pages_cover_every_eligible_item_once_with_falling_scores(recommender, rank_by):
    history = DATA.history(3)
    pages = [
        listed(recommender, history, n=70, offset=offset, rank_by=rank_by)
        for offset in range(0, ITEMS + 70, 70)
    ]
    items = np.concatenate([page.items for page in pages])
    assert sorted(items) == sorted(set(range(ITEMS)) - set(history.items))
    assert (np.diff(np.concatenate([page.scores for page in pages])) <= 0).all()


@ORDERS
def test_a_filter_keeps_the_order_of_the_whole_list(recommender, rank_by):
    everything = Filters(candidates=list(map(str, range(ITEMS))))
    whole = listed(recommender, DATA.history(3), n=ITEMS, rank_by=rank_by, filters=everything).items
    filtered = listed(recommender, DATA.history(3), filters=Filters(GENRE), rank_by=rank_by).items
    assert filtered.tolist() == [item for item in whole if DATA.item_tags[item] == GENRE][:10]


def test_users_get_lists_of_their_own(recommender):
    lists = [listed(recommender, DATA.history(user), n=5) for user in range(50)]
    assert len({frozenset(listing.items) for listing in lists}) > 45
    assert Counter(source for listing in lists for source in listing.sources)["personal"] > 240


@ORDERS
def test_an_unknown_user_gets_popular_items_and_no_reasons(recommender, rank_by):
    listing = listed(recommender, NO_HISTORY, explain=True, rank_by=rank_by)
    assert listing.sources == ["popular"] * 10
    assert listing.because == [[]] * 10


@pytest.mark.parametrize("kind", [Kind.RATING, Kind.VIEW, Kind.PURCHASE])
def test_one_piece_of_feedback_shapes_the_list(recommender, kind):
    assert in_genre(listed(recommender, one(FAVOURITE, kind)).items) >= 7


@pytest.mark.parametrize("kind", [Kind.RATING, Kind.DISMISS])
def test_a_dislike_counts_against_similar_items(recommender, kind):
    alike = recommender.similar(FAVOURITE, ListQuery(5)).items

    def scores(history):
        listing = listed(recommender, history, filters=Filters(candidates=list(map(str, alike))))
        return listing.scores[np.argsort(listing.items)]

    assert (scores(one(FAVOURITE, kind, 1)) < scores(NO_HISTORY)).all()


def test_a_list_is_the_best_of_all_items_by_the_blend(recommender):
    everything = Filters(candidates=list(map(str, range(ITEMS))))
    found = [
        np.isin(
            listed(recommender, history, filters=everything).items,
            listed(recommender, history).items,
        )
        for history in map(DATA.history, range(30))
    ]
    assert np.mean(found) > 0.93  # the learned blend differs a little from one CPU to another


def test_reasons_are_liked_items_of_the_same_kind(recommender):
    history = DATA.history(5)
    stars = dict(zip(history.items.tolist(), history.values, strict=True))
    listing = listed(recommender, history, explain=True)
    assert all(listing.because)
    assert min(stars[key] for keys in listing.because for key in keys) >= 4
    pairs = zip(listing.items, listing.because, strict=True)
    assert sum(DATA.item_tags[item] == DATA.item_tags[keys[0]] for item, keys in pairs) >= 8


def test_the_first_reason_for_a_rating_raised_it(recommender):
    history = DATA.history(5)
    listing = listed(recommender, history, explain=True, rank_by="rating")
    for item, score, reasons in zip(listing.items, listing.scores, listing.because, strict=True):
        lower = history._replace(values=history.values - (history.items == reasons[0]))
        only = Filters(candidates=[str(item)])
        assert listed(recommender, lower, filters=only, rank_by="rating").scores[0] < score


def test_lists_carry_the_predicted_ratings(recommender):
    profile = recommender.profile(DATA.history(5))
    listing = recommender.recommend(profile, ListQuery())
    pairs = np.zeros(10, np.int32), listing.items, np.ones(10, np.uint32)
    assert listing.predicted_ratings == pytest.approx(
        recommender.predict([profile], *pairs).ratings
    )


def test_similar_items_share_an_audience_even_without_tags(saved):
    recommender = Recommender(Snapshot.read(io.BytesIO(saved)), catalogue_of([()] * ITEMS))
    bestsellers = np.argsort(-DATA.interest_counts())[:20].tolist()
    lists = {item: recommender.similar(item, ListQuery()).items for item in bestsellers}
    assert np.mean([in_genre(lists[item], DATA.item_tags[item]) for item in lists]) >= 8
    listing = recommender.similar(FAVOURITE, ListQuery(explain=True))
    assert listing.sources == ["similar"] * 10
    assert listing.because == [[FAVOURITE]] * 10


@ORDERS
def test_similar_lists_hold_everything_but_the_item(recommender, rank_by):
    listing = recommender.similar(FAVOURITE, ListQuery(1000, rank_by=rank_by))
    assert sorted(listing.items) == [item for item in range(ITEMS) if item != FAVOURITE]
    assert (np.diff(listing.scores) <= 0).all()


def test_items_similar_to_an_unknown_one_are_the_popular_ones(recommender):
    listing = recommender.similar(UNKNOWN_ITEM, ListQuery())
    assert listing.items.tolist() == listed(recommender, NO_HISTORY).items.tolist()


def test_a_new_item_is_listed_for_its_tags(recommender):
    genre = [item for item, tags in enumerate(DATA.item_tags) if tags == GENRE][:5]
    other, alike = add(recommender, OTHER_GENRE), add(recommender, GENRE)
    listing = listed(recommender, History.of(genre, [0] * 5, [5] * 5, [1] * 5), n=1000)
    items = listing.items.tolist()
    assert items.index(alike) < ITEMS // 10 < items.index(other)
    assert listing.sources[items.index(alike)] == "tags"


def test_a_new_item_counts_in_a_history_by_its_tags(recommender):
    new = add(recommender, GENRE)
    listing = listed(recommender, one(new), explain=True)
    assert in_genre(listing.items) >= 7
    assert listing.because[0] == [new]


@ORDERS
def test_a_new_item_is_similar_by_tags_that_the_model_never_saw(recommender, rank_by):
    new, twin = add(recommender, ("fresh", *GENRE)), add(recommender, ("fresh", *GENRE))
    listing = recommender.similar(new, ListQuery(5, rank_by=rank_by))
    assert listing.items[0] == twin
    assert in_genre(listing.items) == 4
    assert listing.sources == ["tags"] * 5


def test_lists_work_before_any_training():
    recommender = Recommender(
        Snapshot(None, Ranker.untrained(np.zeros(0, "f4"), Grading())), Catalogue()
    )
    assert len(listed(recommender, NO_HISTORY, explain=True).items) == 0
    for tags in [("a",), ("b",), ("a",)]:
        add(recommender, tags)

    assert listed(recommender, one(1), explain=True, rank_by="rating").items.tolist() == [0, 2]
    listing = recommender.similar(0, ListQuery())
    assert (listing.items.tolist(), listing.sources) == ([2, 1], ["tags", "popular"])


@ORDERS
def test_a_model_may_know_more_items_than_the_catalogue(saved, rank_by):
    recommender = Recommender(Snapshot.read(io.BytesIO(saved)), catalogue_of(DATA.item_tags[:5]))
    query = ListQuery(rank_by=rank_by, explain=True)
    assert sorted(recommender.recommend(recommender.profile(one(0)), query).items) == [1, 2, 3, 4]
    assert sorted(recommender.similar(0, query).items) == [1, 2, 3, 4]


def test_a_remembered_list_gives_way_to_any_change(recommender):
    profile, query = recommender.unknown_user, ListQuery(1)
    [favourite] = recommender.recommend(profile, query).items.tolist()
    [alike] = recommender.similar(FAVOURITE, query).items.tolist()
    recommender.catalogue.apply(Item(key, str(key), available=False) for key in {favourite, alike})
    assert recommender.similar(FAVOURITE, query).items != alike
    before = recommender.recommend(profile, query)
    assert before.items != favourite
    recommender.trend.add(np.ones(1, np.uint32), before.items)
    assert recommender.recommend(profile, query).scores != before.scores
