def test_fields_left_out_keep_their_value(client):
    client.call("POST", "/items", {"item_id": "i", "title": "Amélie", "tags": ["a", "b", "a"]})
    client.call("POST", "/items", {"item_id": "i", "available": False})
    client.rate("u", i=4)
    client.rate("v", i=1)
    unset = {"description": None, "properties": {}, "published_at": None, "expires_at": None}
    assert client.call("GET", "/items/i") == {
        "item_id": "i",
        "title": "Amélie",
        "tags": ["a", "b"],
        "available": False,
        "rating_count": 2,
        "mean_rating": 2.5,
        **unset,
    }
    client.call("POST", "/items", {"item_id": "i", "title": None, "tags": []})
    assert client.call("GET", "/items")["items"] == [
        {"item_id": "i", "title": None, "tags": [], "available": False, **unset}
    ]


def test_a_deleted_item_keeps_its_ratings_until_it_is_posted_again(client):
    client.call("POST", "/items", {"item_id": "i", "title": "Old", "tags": ["a"]})
    client.call("DELETE", "/items/i")
    client.rate("u", i=4)
    assert client.get("/items/i").status_code == 404
    assert (client.call("GET", "/items")["total"], client.listed("x")) == (0, [])
    client.call("POST", "/items", {"item_id": "i"})
    item = client.call("GET", "/items/i")
    assert (item["title"], item["tags"], item["rating_count"]) == (None, [], 1)
    assert client.listed("x") == ["i"]


def test_search(client):
    titles = {"a": "ÉTÉ 100%", "b": "Un été", "c": "Hiver", "d": None}
    items = [{"item_id": id, "title": title, "tags": [id, "all"]} for id, title in titles.items()]
    client.call("POST", "/items", items)

    def found(**params):
        page = client.call("GET", "/items", **params)
        return "".join(item["item_id"] for item in page["items"]), page["total"]

    assert found(q="été") == ("ab", 2)
    assert found(q="%") == ("a", 1)
    assert found(q="été", tag=["all", "b"]) == ("b", 1)
    assert found(q="x", tag="none") == ("", 0)
    assert found(n=2, offset=1) == ("bc", 4)
