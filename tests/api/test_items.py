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
    assert found(q="d") == ("d", 1)
    assert found(q="c") == ("c", 1)
    assert found(q="c", tag="a") == ("", 0)
    for title, expected in {"Printemps": "c", "!": "", None: ""}.items():
        client.call("POST", "/items", {"item_id": "c", "title": title})
        assert found(q="temps")[0] == expected
        assert found(q="!")[0] == "c" * (title == "!")
    assert client.call("GET", "/tags", q="A") == {
        "total": 2,
        "tags": [{"tag": "all", "item_count": 4}, {"tag": "a", "item_count": 1}],
    }


def test_search_puts_the_closest_title_first(serve):
    client = serve()
    titles = [
        "Napoleon Dynamite (2004)",
        "Leonard Part 6 (1987)",
        "Ponce de Leon (1990)",
        "Léon: The Professional (Léon) (1994)",
        "Matrix Reloaded, The (2003)",
        "Matrix, The (1999)",
        "Knocked Up (2007)",
        "Up in the Air (2009)",
        "Up! (1976)",
        "Up (2009)",
        "Star Wars: Episode I - The Phantom Menace (1999)",
        "Star Wars: Episode IV - A New Hope (1977)",
        "Ocean\u2019s Eleven",
        "Smørrebrød",
        "千と千尋の神隠し",
        "Spider-Man (2002)",
        "WALL·E (2008)",
    ]
    client.call("POST", "/items", [{"item_id": n, "title": t} for n, t in enumerate(titles)])
    client.rate("u", **{"9": 5, "4": 5})
    for query, expected in {
        "leon": [3, 2, 1, 0],
        "The Matrix": [5, 4],
        "up": [9, 8, 7, 6],
        "star wars episode iv": [11],
        "wars, STAR phan": [10],
        "oceans eleven": [12],
        "ocean's": [12],
        "smorrebrod": [13],
        "神隠し": [14],
        "spiderman": [15],
        "spider man": [15],
        "walle": [16],
        "1999": [5, 10],
    }.items():
        found = client.call("GET", "/items", q=query)["items"]
        assert [int(item["item_id"]) for item in found] == expected, query


def test_a_change_of_price_leaves_a_deleted_item_deleted(client):
    price = {"item_id": "a", "properties": {"price": 3}}
    assert client.call("POST", "/items", price)["stored"] == 1
    client.call("DELETE", "/items/a")
    assert client.call("POST", "/items", price)["stored"] == 0
    assert client.listed("ann") == []
    client.call("POST", "/items", price | {"available": True})
    assert client.listed("ann") == ["a"]
