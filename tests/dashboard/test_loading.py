from playwright.sync_api import expect

RATINGS = "user_id,item_id,rating,timestamp\na,b,4,100\na,b,5,200\nc,b,5,300\n"


def choose(page, text):
    file = {"name": "data.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.locator("input[type=file]").set_input_files(file)


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_a_dropped_file_is_previewed_and_stored_only_when_confirmed(page, visit, serve):
    client = serve()
    client.call("POST", "/items", {"item_id": "b", "title": "Kept"})
    client.rate("c", b=1)
    visit(client)
    script = "t => { const d = new DataTransfer(); d.items.add(new File([t], 'a.csv')); return d }"
    dropped = {"dataTransfer": page.evaluate_handle(script, RATINGS)}
    page.locator(".drop").dispatch_event("drop", dropped)
    expect(page.get_by_role("row")).to_have_count(1 + 3)

    page.get_by_label("Read it as").select_option("Items")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_role("button", name="Import")).to_have_count(0)
    page.get_by_label("Read it as").select_option("Ratings")
    expect(page.get_by_text("1 row is repeated in the file")).to_be_visible()
    assert client.model()["data"]["ratings"] == 1

    press(page, "Import 2 ratings")
    expect(page.get_by_text("Stored 1 rating from a.csv")).to_be_visible()
    expect(page.get_by_text("1 row is older than what is stored")).to_be_visible()
    assert client.call("GET", "/items/b")["title"] == "Kept"


def test_controls_settle_what_is_unclear(page, visit, serve):
    client = serve()
    visit(client)
    expect(page.get_by_role("heading", name="Welcome to Predilect")).to_be_visible()
    rows = ["u,a,heard,01/02/2024", "u,b,zapped,03/04/2024", "u,c,view,03/04/2024"]
    choose(page, "\n".join(["wer,item,action,date", *rows]))
    page.get_by_label("Read it as").select_option("Events")
    for answers in [
        {"The user is in the column": "wer"},
        {"In a date, first comes": "The month"},
        {"“heard” means": "like", "“zapped” means": "Nothing: skip its rows"},
    ]:
        for question, answer in answers.items():
            page.get_by_label(question).select_option(answer)
        expect(page.get_by_role("alert")).not_to_contain_text("--")
        press(page, "Use this")
    press(page, "Import 2 events")
    expect(page.get_by_text("Stored 2 events")).to_be_visible()
    assert client.call("GET", "/users/u/events")["events"] == [
        {"item_id": "c", "type": "view", "timestamp": "2024-03-04T00:00:00Z"},
        {"item_id": "a", "type": "like", "timestamp": "2024-01-02T00:00:00Z"},
    ]


def test_a_catalogue_is_recognised_and_can_keep_a_column_as_a_property(page, visit, serve):
    client = serve()
    visit(client)
    choose(page, "item_id,title,price\n1,Tea,4.5\n")
    press(page, "Keep price as a property")
    expect(page.get_by_role("cell", name="price: 4.5")).to_be_visible()
    press(page, "Import 1 item")
    expect(page.get_by_text("It has 1 item, but no feedback")).to_be_visible()
    assert client.call("GET", "/items/1")["properties"] == {"price": 4.5}

    choose(page, "user_id,item_id,rating\na,b,9\n")
    expect(page.get_by_text("start the server with PREDILECT_RATING_SCALE=0.5,10")).to_be_visible()


def test_the_outcome_follows_the_user_and_a_break_is_explained(page, visit, serve):
    visit(serve())
    held = []
    page.route("**/import/ratings", lambda route: held.append(route))
    choose(page, RATINGS)

    def start_importing():
        with page.expect_request("**/import/ratings"):
            press(page, "Import 2 ratings")
        expect(page.get_by_text("Importing data.csv")).to_be_visible()

    start_importing()
    held.pop().abort()
    expect(page.get_by_role("status")).to_contain_text("Part of it may be stored")
    press(page, "Load it again")
    start_importing()
    page.get_by_role("link", name="Users").click()
    expect(page.get_by_role("status")).to_contain_text("Importing data.csv")
    held.pop().continue_()
    expect(page.get_by_role("status")).to_contain_text("Stored 2 ratings")

    page.get_by_role("link", name="Overview").click()
    choose(page, RATINGS)
    start_importing()
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("left during the import of data.csv. Part")


def test_a_changed_file_and_a_proxys_limit_are_named(page, visit, serve, tmp_path):
    visit(serve())
    path = tmp_path / "data.csv"
    path.write_text("user_id,item_id,rating\n")
    page.locator("input[type=file]").set_input_files(path)
    expect(page.get_by_role("alert")).to_be_visible()
    path.write_text(RATINGS)
    press(page, "Try again")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you chose it")

    press(page, "Cancel")
    page.route("**/import/*", lambda route: route.fulfill(status=413, content_type="text/html"))
    choose(page, RATINGS)
    expect(page.get_by_role("alert")).to_contain_text("client_max_body_size")
