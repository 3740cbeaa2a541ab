import io
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest

from app.data.aliases import quiet
from app.data.feedback import History, Kind, TrainingData
from app.ratings.models.biases import Biases
from app.ratings.models.registry import DEFAULT_MODEL, build_model
from app.training import run
from app.training.run import train_and_score
from tests.synthetic import synthetic_ratings

DATA = synthetic_ratings(10_000, 400, 200)


class Watched(Biases):
    seen: ClassVar[list[TrainingData]] = []

    def fit(self, data, progress=quiet):
        self.seen.append(data)
        return super().fit(data)


@pytest.fixture
def watched():
    Watched.seen.clear()
    return Watched()


@pytest.fixture(scope="module")
def trained():
    return train_and_score(DATA, build_model(DEFAULT_MODEL))


def test_the_defaults_beat_both_baselines(trained):
    card = trained.card
    assert card.summary.startswith("Lists beat your bestsellers")
    assert card.rmse < card.biases_only_rmse
    assert card.held_out_ratings > card.rating_users > card.list_users > 100
    assert sum(card.signal_shares.values()) == pytest.approx(1, abs=0.01)
    assert 0 < card.coverage <= 1


def test_small_data_is_scored_on_unseen_rows_then_fitted_whole(watched):
    card = train_and_score(DATA, watched).card
    assert [len(data) for data in watched.seen] == [len(DATA) - card.held_out_ratings, len(DATA)]


def test_a_tiny_held_out_share_needs_one_fit_that_knows_every_item(watched, monkeypatch):
    monkeypatch.setattr(run, "MAX_ROWS", 90)
    # Half the users end on an item that nobody else rated.
    items, times, lasts = (
        DATA.items.copy(),
        DATA.times.copy(),
        np.unique(DATA.user_starts)[1::2] - 1,
    )
    items[lasts], times[lasts] = 200 + np.arange(len(lasts)), times.max() + 1
    data = replace(DATA, items=items, times=times, item_tags=[()] * (200 + len(lasts)))

    card = train_and_score(data, watched).card
    [seen] = watched.seen
    assert len(data) - len(seen) == card.held_out_ratings > 60
    assert set(seen.items) == set(data.items)


def test_events_alone_give_lists_and_no_rating_model():
    events = replace(DATA, kinds=DATA.kinds + np.uint8(Kind.PURCHASE), values=0 * DATA.values)
    snapshot, card, *_ = train_and_score(events, Biases())
    assert snapshot.ratings is None
    assert card.rmse is None
    assert card.ndcg_at_10 > card.most_popular_ndcg_at_10


@pytest.mark.parametrize(
    ("users", "items", "kinds"),
    [
        pytest.param([0], [0], [0], id="one rating"),
        pytest.param([0], [0], [1], id="one view"),
        pytest.param([0, 0], [0, 1], [4, 4], id="only dismissals"),
        pytest.param([0, 0, 0], [0, 1, 2], [0, 0, 0], id="one user"),
        pytest.param([0, 1, 3], [1, 1, 1], [0, 0, 0], id="one item"),
        pytest.param([0, 0], [0, 1], [1, 0], id="the only rating is held out"),
    ],
)
def test_the_least_data_still_trains(users, items, kinds):
    rows = History.of(items, kinds, [4 * (kind == 0) for kind in kinds], np.arange(len(items)) + 1)
    data = TrainingData.of(users, rows, [()] * 3)
    snapshot, card, *_ = train_and_score(data, build_model(DEFAULT_MODEL))
    snapshot.write(io.BytesIO())
    assert (snapshot.ratings is not None) == (0 in kinds)
    assert "too little data" in card.summary
