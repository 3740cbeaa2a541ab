import numpy as np
import pytest

from app.data.items import Item
from app.lists.catalogue import Catalogue
from app.lists.ranker import most_popular
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.biases import Biases
from app.ratings.scorer import Calibration
from app.training.run import calibrate
from tests.synthetic import synthetic_ratings


def fitted(values_of):
    """A recommender, and two lots of held-out arguments for `calibrate`."""
    data, rng = synthetic_ratings(30_000, 600, 400), np.random.default_rng(0)
    data.values[:] = values_of(data, rng)
    part = rng.integers(6, size=len(data))
    train = data.select(part > 1)
    snapshot = Snapshot(Biases().fit(train).scorer, most_popular(train.interest_counts()))
    recommender = Recommender(snapshot, Catalogue(Item(key, str(key)) for key in range(400)))
    profiles = [recommender.profile(train.history(user)) for user in range(600)]
    lots = data.select(part == 0), data.select(part == 1)
    return recommender, *((profiles, lot.users, lot.items, lot.times, lot.values) for lot in lots)


@pytest.mark.parametrize(
    "values_of",
    [
        lambda data, rng: data.values,
        lambda data, rng: data.users % 7 + rng.normal(0, 0.1, len(data)),
        lambda data, rng: rng.standard_t(2, len(data)) * 100,
        lambda data, rng: data.values > 3,
    ],
    ids=["stars", "predictable", "heavy tails", "thumbs"],
)
def test_the_interval_holds_four_fifths_of_other_ratings(values_of):
    recommender, held, (*pairs, ratings) = fitted(values_of)
    recommender.ratings.calibration = calibrate(recommender, *held)
    _, lows, highs = recommender.predict(*pairs)
    assert np.mean((lows <= ratings) & (ratings <= highs)) == pytest.approx(0.8, abs=0.025)
    assert min(recommender.ratings.calibration) > 0


def test_few_rows_stay_near_the_default():
    recommender, (profiles, *columns), _ = fitted(lambda data, rng: data.values)

    def from_rows(count):
        return calibrate(recommender, profiles, *(column[:count] for column in columns))

    assert from_rows(0) == Calibration()
    assert from_rows(1) == pytest.approx(Calibration(), rel=0.5)
    assert from_rows(3) == pytest.approx(Calibration(), rel=0.5)
