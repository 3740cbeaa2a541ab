from dataclasses import replace

import numpy as np
import pytest

from app.data.feedback import Kind
from app.ratings.models.biases import Biases
from app.service import trainer
from app.store import lease, tables
from app.training.gate import Paired, objection
from app.training.run import train_and_score
from tests.conftest import open_store
from tests.servers import eventually
from tests.synthetic import synthetic_ratings

DATA = synthetic_ratings(10_000, 400, 400)
CUT = int(np.quantile(DATA.times, 0.8))


class Backwards(Biases):
    def fit(self, data, progress=None):
        fit = super().fit(data)
        fit.scorer.vectors.base *= -1
        return fit


@pytest.fixture(scope="module")
def live():
    return train_and_score(DATA.select(DATA.times <= CUT), Biases()).snapshot, CUT


def test_a_sound_retraining_passes_and_a_broken_rating_model_does_not(live):
    assert train_and_score(DATA, Biases(), live=live).objection is None
    assert "predicted ratings are worse" in train_and_score(DATA, Backwards(), live=live).objection


def test_rows_that_the_live_version_saw_do_not_count(live):
    assert train_and_score(DATA, Backwards(), live=(live[0], DATA.times.max())).objection is None


def test_lists_from_a_scrambled_past_are_held_back():
    data = synthetic_ratings(40_000, 1500, 400)
    data = replace(data, kinds=data.kinds + np.uint8(Kind.LIKE), item_tags=[()] * 400)
    cut = int(np.quantile(data.times, 0.96))
    live = train_and_score(data.select(data.times <= cut), Biases()).snapshot, cut
    noise = np.random.default_rng(0).integers(400, size=len(data), dtype=np.int32)
    scrambled = replace(data, items=np.where(data.times <= cut, noise, data.items))
    assert "lists are worse" in train_and_score(scrambled, Biases(), live=live).objection


@pytest.mark.parametrize(
    ("users", "loss", "noise", "is_held"),
    [(500, 0.1, 0.1, True), (500, 0.01, 0.001, False), (500, 0.1, 5, False), (8, 0.1, 0, False)],
)
def test_only_a_large_and_clear_loss_counts(users, loss, noise, is_held):
    new = 0.2 - loss + np.random.default_rng(0).normal(0, noise, users)
    assert bool(objection(Paired(np.arange(users), new, np.full(users, 0.2)), None)) == is_held


def test_view_traffic_does_not_hold_a_version_back(serve, demo_url):
    client, rng = serve(demo_url, auto_train=True), np.random.default_rng(0)
    items = [item["item_id"] for item in client.call("GET", "/items", n=240)["items"]]
    visits = [
        {"user_id": f"guest-{n // 2}", "item_id": item, "type": "view"}
        for n, item in enumerate(rng.choice(items, 10_000))
    ]
    client.call("POST", "/events", visits)
    client.wait_for_version(2)
    assert client.model()["active"]["report_card"]["rating_users"] > 800


def test_a_run_that_follows_an_erasure_or_was_asked_for_is_not_compared(client, store):
    client.rate("stays", i=3)
    client.rate("goes", i=4)
    client.train()

    def is_compared(asked=False):
        return bool(trainer._to_compare(store, lease.Lease("a", lease.read_status(store), asked)))

    assert (is_compared(), is_compared(asked=True)) == (True, False)
    client.call("DELETE", "/users/goes")
    assert not is_compared()


def test_a_hold_is_logged_and_has_a_metric(serve, stack, sqlite_url, caplog):
    store = open_store(stack, sqlite_url)
    client = serve()
    rows = zip(
        DATA.users.tolist(),
        DATA.items.tolist(),
        DATA.values.tolist(),
        DATA.times.tolist(),
        strict=True,
    )
    rows = [
        dict(zip(("user_id", "item_id", "rating", "timestamp"), row, strict=True)) for row in rows
    ]
    client.call("POST", "/ratings", [row for row in rows if row["timestamp"] <= CUT])
    client.train()
    # A faulty job turns the old ratings upside down.
    faulty = [
        row | {"rating": 6 - row["rating"]} if row["timestamp"] <= CUT else row for row in rows
    ]
    client.call("POST", "/ratings", faulty)
    with store.write() as connection:
        connection.execute(tables.training.update().values(rest_until=0))
    serve(auto_train=True)
    eventually(lambda: "Version 2 is held back" in caplog.text, 30)
    assert (client.model()["version"], "worse" in client.model()["held_back"]) == (1, True)
    assert "predilect_model_held_back 1" in client.get("/metrics").text
