"""Lists that anyone would call wrong, on made-up sites."""

import numpy as np
import pytest

from app.data.feedback import History, Kind, RatingRange, TrainingData
from app.data.items import Item
from app.lists.catalogue import Catalogue, Filters
from app.lists.query import ListQuery
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.bayes import BayesianBiasSVD
from app.training.asks import trend_of
from app.training.backtest import train_ranker

GENRES, PER_GENRE, DAY = 10, 40, 86_400
ITEMS = GENRES * PER_GENRE
NOW = 1_700_000_000


def catalogue_with(extra_tags=lambda key: ()):
    return [
        Item(
            key,
            str(key),
            f"Series{key // 4} {key % 4}",
            (f"genre-{key // PER_GENRE}", *extra_tags(key)),
        )
        for key in range(ITEMS)
    ]


def of_genre(rng, genre, count):
    return genre * PER_GENRE + rng.choice(PER_GENRE, count, replace=False)


def served(rows, items=None):
    users, *columns = zip(*rows, strict=True)
    items = items or catalogue_with()
    data = TrainingData.of(users, History.of(*columns), [item.tags for item in items])
    catalogue = Catalogue(items)
    ranker, scores = train_ranker(data, catalogue, RatingRange(1, 5))
    ratings = BayesianBiasSVD(sweeps=20).fit(data).scorer if data.has_ratings else None
    return (
        Recommender(Snapshot(ratings, ranker), catalogue, trend_of(data.in_time_order())),
        data,
        scores,
    )


def film_rows():
    """Users rate two genres that they like, and a few films of one that they do not."""
    rng = np.random.default_rng(0)
    for user in range(400):
        genres = rng.choice(GENRES, 3, replace=False)
        for genre, count, stars in zip(genres, (10, 8, 3), ((4, 5), (4, 5), (1, 2)), strict=True):
            for item in of_genre(rng, genre, count):
                yield user, item, Kind.RATING, rng.choice(stars), NOW - rng.integers(300 * DAY)


@pytest.fixture(scope="module")
def films():
    return served(film_rows())[0]


@pytest.fixture(scope="module")
def grocery():
    """Each shopper keeps to one aisle, buys three staples a week, and fills carts at random."""
    rng, rows = np.random.default_rng(0), []
    for user in range(120):
        staples = of_genre(rng, user % GENRES, 3)
        for week in range(12):
            time = NOW - week * 7 * DAY - rng.integers(3 * DAY)
            basket = {*staples, *of_genre(rng, user % GENRES, 1)}
            rows += [(user, item, Kind.PURCHASE, 0, time) for item in basket]
            rows.append((user, rng.integers(ITEMS), Kind.CART, 0, time - 60))
    return served(rows)


def rated(recommender, items, stars, **query):
    history = History.of(items, [0] * len(items), stars, NOW + np.arange(len(items)))
    return recommender.recommend(recommender.profile(history), ListQuery(**query))


def genres(listing):
    return (listing.items // PER_GENRE).tolist()


def test_a_middling_rating_does_not_outweigh_a_loved_film(films):
    assert genres(rated(films, [45, 5], [5, 2.5])).count(1) >= 8


def test_the_order_within_a_sitting_does_not_matter(films):
    two_genres = [*range(0, 24, 4), *range(40, 64, 4)]
    first, second = (
        rated(films, items, [5] * 12, n=20) for items in (two_genres, two_genres[::-1])
    )
    assert len({*first.items} & {*second.items}) >= 18
    assert min(genres(first).count(0), genres(first).count(1)) >= 5


def test_what_a_visitor_would_dislike_sinks(films):
    assert 0 not in genres(rated(films, [4, 9], [1, 1]))


def test_a_new_sequel_is_found_by_its_words_at_once(films):
    films.follow(films.catalogue.apply([Item(ITEMS, "new", "Series3 4", ("genre-0",))]))
    assert ITEMS in films.similar(13, ListQuery()).items
    listing = rated(films, [12, 13, 14], [5] * 3, n=50, explain=True)
    place = listing.items.tolist().index(ITEMS)
    assert (listing.sources[place], {*listing.because[place]}) == ("tags", {12, 13, 14})


def test_one_view_is_no_trend_but_a_crowd_is():
    recommender = served(film_rows())[0]
    stranger, query = recommender.unknown_user, ListQuery()
    item = recommender.recommend(stranger, ListQuery(200)).items[-1:]
    recommender.trend.add(np.array([NOW + 999 * DAY], np.uint32), item)
    assert item not in recommender.recommend(stranger, query).items
    recommender.trend.add(np.full(60, NOW + 999 * DAY, np.uint32), item.repeat(60))
    listing = recommender.recommend(stranger, query)
    assert (listing.items[0], listing.sources[0]) == (item, "trending")


def test_tags_that_say_nothing_do_not_spoil_similar_items():
    rng = np.random.default_rng(0)
    items = catalogue_with(lambda _: [f"region:{n}" for n in rng.choice(30, 12, replace=False)])
    recommender = served(film_rows(), items)[0]
    assert genres(recommender.similar(5, ListQuery())) == [0] * 10
    content = recommender.ranker.signals[-4]
    weights = dict(zip(content.words, content.word_weights, strict=True))
    assert np.median([weights[f"region:{n}"] for n in range(30)]) < 0.3 < 0.9 < weights["genre-0"]


def test_staples_come_back_when_asked_for(grocery):
    recommender, data, _ = grocery
    profile = recommender.profile(data.history(7))
    staples = {*np.argsort(-np.bincount(profile.history.items))[:3]}
    for seen in ("include", "only"):
        listing = recommender.recommend(profile, ListQuery(3, filters=Filters(seen=seen)))
        assert ({*listing.items}, listing.sources) == (staples, ["repeat"] * 3)
    everything = recommender.recommend(profile, ListQuery(1000, filters=Filters(seen="only")))
    assert {*everything.items} == {*profile.history.items}


def test_a_visit_counts_beside_a_long_history(grocery):
    recommender, data, _ = grocery
    visit = History.of([0, 4, 8], [Kind.VIEW] * 3, [0] * 3, [NOW + 1] * 3)
    profile = recommender.profile(History.joined([data.history(7), visit]))
    profile.has_visit = True
    assert genres(recommender.recommend(profile, ListQuery())).count(0) >= 3


def test_an_event_type_that_says_little_weighs_little(grocery):
    weights = grocery[0].ranker.grading.kind_weights
    assert weights[Kind.CART] < weights[Kind.PURCHASE] / 4


def test_a_category_that_only_one_user_has_tried_is_found_by_its_words():
    rows = [row for row in film_rows() if row[1] >= PER_GENRE]
    recommender = served([*rows, *((400, item, 0, 5, NOW) for item in (0, 4, 8))])[0]
    listing = rated(recommender, [0, 4, 8], [5] * 3, explain=True)
    assert genres(listing)[:5] == [0] * 5
    assert all(
        genre == 0 or not why for genre, why in zip(genres(listing), listing.because, strict=True)
    )


def test_a_deleted_item_is_no_reason_and_has_no_links():
    items = catalogue_with()
    items[5] = items[5].updated({"item_id": "5", "deleted": True})
    recommender = served(film_rows(), items)[0]
    assert {
        key for why in rated(recommender, [5, 6], [5, 5], explain=True).because for key in why
    } == {6}
    for matrix in (
        signal.matrix for signal in recommender.ranker.signals if hasattr(signal, "matrix")
    ):
        assert 5 not in matrix.items
        assert matrix.starts[5] == matrix.starts[6]
    assert not recommender.ranker.vectors.factors[5].any()


def test_a_feed_follows_its_trend_and_its_card_says_so():
    """Each hour has its own three stories, which everyone reads."""
    rng = np.random.default_rng(0)
    rows = {
        (int(rng.integers(300)), 3 * (n // 60) + int(rng.integers(3))): NOW + 60 * n
        for n in range(7900)
    }
    recommender, _, scores = served([(*pair, Kind.CLICK, 0, time) for pair, time in rows.items()])
    assert scores.ours.mean() > 0.95 * scores.trending.mean() > 10 * scores.most_popular.mean()
    assert max(scores.shares, key=scores.shares.get) == "trend"
    assert {*recommender.recommend(recommender.unknown_user, ListQuery(3)).items} <= {
        *range(390, 396)
    }


def test_ratings_that_are_all_one_star_are_likes():
    recommender = served((user, item, 0, 1, time) for user, item, _, _, time in film_rows())[0]
    assert genres(rated(recommender, [4, 9], [1, 1])).count(0) >= 8
