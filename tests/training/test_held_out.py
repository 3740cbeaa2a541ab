import numpy as np
import pytest

from app.data.feedback import History, Kind, TrainingData
from app.data.splits import at_random, latest
from app.lists.query import ListQuery
from app.lists.ranker import most_popular
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.biases import Biases
from app.training.held_out import HeldOut, LikedRatings, catalogue_of
from tests.synthetic import synthetic_ratings

DATA = synthetic_ratings(6000, 300, 200)
STARS = LikedRatings(4, 1, 5)


def split(held):
    return HeldOut(DATA.select(~held), DATA.select(held), STARS)


@pytest.mark.parametrize(
    ("ratings", "threshold"),
    [
        ([1, 2, 3, 4, 5], 4),
        (np.arange(1, 11) / 2, 4),
        (range(11), 8),
        ([0, 1], 1),
        ([3], 3),
        ([*range(1, 20), 10**6], 18),
    ],
)
def test_the_threshold_follows_the_scale(ratings, threshold):
    assert LikedRatings.of(np.repeat(np.array(ratings, np.float32), 10)).threshold == threshold


def test_scores_match_asking_for_one_user_at_a_time():
    held_out = split(at_random(DATA, 0.2))
    train, test = held_out.train, held_out.test
    snapshot = Snapshot(Biases().fit(train).scorer, most_popular(train.interest_counts()))
    recommender = Recommender(snapshot, catalogue_of(train))

    errors, recalls, graded = [], [], []
    discounts = 1 / np.log2(np.arange(10) + 2)
    for user in np.unique(test.users):
        profile, (items, _, values, times) = (
            recommender.profile(train.history(user)),
            test.history(user),
        )
        errors += list(recommender.predict([profile], 0 * items, items, times).ratings - values)
        if liked := set(items[values >= 4]):
            listed = recommender.recommend(profile, ListQuery()).items
            recalls.append(len(liked & set(listed)) / len(liked))
            gains = dict(zip(items, (values - 1) / 4, strict=True))
            best = sorted(gains.values(), reverse=True)[:10]
            found = [gains.get(item, 0) for item in listed]
            graded.append(discounts @ found / (discounts[: len(best)] @ best))

    samples, lists = held_out.answer(recommender, "relevance")
    assert len(lists) == len(recalls) > 128
    assert samples["rmse"].score().value == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert samples["recall"].score().value == pytest.approx(np.mean(recalls))
    assert samples["graded_ndcg"].score().value == pytest.approx(np.mean(graded))


def test_events_are_relevant_unless_dismissed_or_rated_low():
    def data(*rows):
        users, items, kinds, values = zip(*rows, strict=True)
        return TrainingData.of(users, History.of(items, kinds, values, [0] * len(rows)), [()] * 4)

    train = data((0, 0, Kind.VIEW, 0), (1, 0, Kind.VIEW, 0), (1, 3, Kind.VIEW, 0))
    test = data(
        (0, 1, Kind.VIEW, 0),
        (0, 1, Kind.DISMISS, 0),
        (0, 2, Kind.PURCHASE, 0),
        (0, 2, Kind.RATING, 1),
        (0, 3, Kind.CLICK, 0),
        (1, 1, Kind.DISMISS, 0),
    )
    recommender = Recommender(
        Snapshot(None, most_popular(train.interest_counts())), catalogue_of(train)
    )
    samples, lists = HeldOut(train, test, STARS, k=4).answer(recommender, "relevance")
    assert lists.tolist() == [[3, 1, 2, -1]]
    assert samples["precision"].score().value == 0.25
    assert samples["ndcg"].score().value == 1


def test_the_ranker_sees_times_only_when_the_test_rows_came_next():
    assert split(latest(DATA, lambda counts: counts // 5)).for_ranker.train.times.all()
    assert not split(at_random(DATA, 0.2)).for_ranker.train.times.any()
