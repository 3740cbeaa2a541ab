import pytest


def test_an_empty_database_answers(client):
    prediction = client.predict("u", "i")
    assert [prediction[name] for name in ("predicted_rating", "interval", "model_version")] == [
        None
    ] * 3
    assert client.listed("u") == []
    assert client.call("POST", "/predict", {"pairs": []})["predictions"] == []
    assert client.post("/model/train?wait=true").json()["code"] == "no_data"
    assert client.model()["data"]["users"] == 0  # reads never write


@pytest.mark.parametrize("trained", [False, True])
def test_one_rating_is_enough(client, trained):
    client.rate("u", i=4)
    if trained:
        client.train()
    for user, item, basis in [
        ("u", "i", "personal"),
        ("x", "i", "item"),
        ("u", "x", "user"),
        ("x", "x", "global"),
    ]:
        prediction = client.predict(user, item)
        assert (prediction["predicted_rating"], prediction["basis"]) == (
            pytest.approx(4, abs=0.1),
            basis,
        )
    assert (client.listed("u"), client.listed("x")) == ([], ["i"])


def test_ratings_count_after_a_model_of_events_alone(serve):
    client = serve()
    client.call("POST", "/events", {"user_id": "u", "item_id": "i", "type": "view"})
    client.train()
    assert client.listed("u", rank_by="rating", seen="include") == ["i"]
    client.rate("u", i=2)
    assert client.predict("x", "i")["predicted_rating"] == pytest.approx(2)


def test_a_rating_counts_on_the_next_request(demo):
    def guess():
        return demo.predict("newcomer", "space-9")["predicted_rating"]

    unknown = guess()
    demo.rate("newcomer", **{f"space-{n}": 5 for n in range(1, 5)})
    liking = guess()
    demo.rate("newcomer", **{f"space-{n}": 1 for n in range(1, 5)})
    assert guess() < min(unknown, liking - 1)
    demo.call("DELETE", "/users/newcomer")
    assert guess() == unknown


def test_a_batch_gives_what_single_requests_give(demo):
    pairs = [
        (u, i) for u in ("space-fan-1", "x", "crime-fan-2") for i in ("crime-3", "x", "space-1")
    ]
    body = {"pairs": [{"user_id": user, "item_id": item} for user, item in pairs]}
    for prediction, pair in zip(
        demo.call("POST", "/predict", body)["predictions"], pairs, strict=True
    ):
        assert prediction.items() <= demo.predict(*pair).items()
        low, high = prediction["interval"]
        assert 1 <= low <= prediction["predicted_rating"] <= high <= 5


def test_tags_inform_the_prediction_of_a_new_item(serve, demo_url):
    client = serve(demo_url)
    guesses = {}
    for genre in ("space", "crime"):
        client.call("POST", "/items", {"item_id": "new", "tags": [genre]})
        guesses[genre] = client.predict("space-fan-1", "new")
    assert guesses["space"]["basis"] == "personal"
    assert guesses["space"]["predicted_rating"] > guesses["crime"]["predicted_rating"] + 0.3
