from app.service.trainer import is_due
from app.store import tables
from app.store.lease import read_status
from tests.servers import eventually


def test_models_come_unasked_and_follow_edits_and_deletes(serve, database_url, store):
    client = serve(database_url, auto_train=True)

    def after_the_rest(version):
        status = read_status(store)
        assert (client.model()["changes_waiting"], is_due(status, automatic=True)) == (1, False)
        with store.write() as connection:
            connection.execute(tables.training.update().values(rest_until=0))
        eventually(lambda: client.model()["version"] == version)

    client.rate("u", i=4)
    client.wait_for_version(1)
    client.rate("u", i=2)
    after_the_rest(2)
    eventually(lambda: client.predict("x", "i")["predicted_rating"] == 2, 10)
    client.call("DELETE", "/users/u")
    after_the_rest(None)
    eventually(lambda: client.predict("x", "i")["predicted_rating"] is None, 10)


def test_the_report_card(demo):
    active = demo.model()["active"]
    card = active["report_card"]
    assert card["rmse"] < card["biases_only_rmse"]
    assert card["ndcg_at_10"] > card["most_popular_ndcg_at_10"]
    assert "beat your bestsellers" in card["summary"]
    assert sum(bin["count"] for bin in active["rating_distribution"]) == active["data"]["ratings"]


def test_a_failed_run_shows_and_leaves_the_old_model(serve, demo_url):
    client = serve(demo_url, model="funk-svd", model_params='{"learning_rate": 10}')
    reply = client.post("/model/train?wait=true")
    assert (reply.status_code, reply.json()["code"]) == (500, "training_failed")
    assert "learning" in client.model()["last_error"]
    assert client.predict("space-fan-1", "space-1")["model_version"] == 1


def test_a_pin_rolls_every_replica_back_until_released(serve, database_url):
    first, second = serve(database_url), serve(database_url)
    first.rate("u", i=4)
    first.train()
    first.rate("u", i=2)
    assert first.train() == {"version": 2, "served": True, "reason": "It is the newest version."}
    first.call("PUT", "/model/pin", {"version": 1})
    eventually(lambda: second.predict("x", "i")["predicted_rating"] == 4)
    outcome = second.train()
    assert (outcome["served"], "pinned" in outcome["reason"]) == (False, True)
    assert [v["active"] for v in first.call("GET", "/model/versions")["versions"]] == [
        False,
        False,
        True,
    ]
    assert first.put("/model/pin", json={"version": 9}).status_code == 404
    second.call("DELETE", "/model/pin")
    eventually(lambda: first.predict("x", "i")["model_version"] == 3)


def test_a_damaged_snapshot_gives_way_to_the_last_good_one(serve, database_url, store):
    client = serve(database_url)
    client.rate("u", i=4)
    client.train()
    client.train()
    with store.write() as connection:
        chunks = tables.snapshot_chunks
        connection.execute(chunks.update().where(chunks.c.version == 2).values(data=b"rubbish"))
    restarted = serve(database_url)
    assert restarted.predict("u", "i")["model_version"] == 1
    model = restarted.model()
    assert ("damaged" in model["held_back"], model["changes_waiting"]) == (True, 1)
    assert restarted.put("/model/pin", json={"version": 2}).status_code == 409
