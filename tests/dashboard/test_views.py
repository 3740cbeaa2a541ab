import itertools
import json
import re
import shlex

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 700}


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def entries(page, title):
    return card(page, title).get_by_role("link")


def titles(reply):
    return [entry["title"] for entry in reply["items"]]


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    expect(page).to_have_title(f"{view} · Predilect")


def test_the_overview_shows_the_report_card_signals_and_trend(page, visit, demo):
    visit(demo)
    report = demo.model()["active"]["report_card"]
    expect(page.locator(".verdict.better")).to_have_text(report["summary"])
    expect(card(page, "Report card")).to_contain_text(
        f"Trending{report['trending_ndcg_at_10']:.3f}"
    )
    expect(card(page, "What drives lists")).to_contain_text("Words and tags")
    trending = demo.call("POST", "/recommendations", {"rank_by": "trending", "n": 6})
    expect(entries(page, "Trending now")).to_have_text(titles(trending))
    expect(page.locator(".histogram .bar")).to_have_count(5)


def test_bad_news_is_not_green(page, visit, demo):
    model = demo.model()
    model["active"]["report_card"] |= {"verdict": "worse", "summary": "Lists are worse."}
    page.route("**/model", lambda route: route.fulfill(json=model))
    visit(demo)
    expect(page.get_by_text("Lists are worse.")).to_have_css("color", "rgb(163, 38, 27)")


def test_results_say_how_to_start_and_then_show_both_groups(page, visit, serve):
    client = serve(control_share=0.5)
    visit(client, "#results")
    expect(page.get_by_text("placement=home")).to_be_visible()
    for user in range(8):
        client.call("GET", f"/users/{user}/recommendations", placement=MARKUP)
    page.get_by_label("The last").select_option("7 days")
    expect(card(page, "Verdict")).to_contain_text(client.call("GET", "/results")["summary"])
    expect(card(page, MARKUP).get_by_role("img")).to_have_accessible_name(
        "Treatment ends at 0.0%; Control ends at 0.0%"
    )


def test_by_keyboard_stars_are_one_stop_and_curl_can_be_copied(page, visit, demo):
    before = demo.model()["data"]
    visit(demo, "#try")
    page.get_by_label("Search by title").fill("dragon silent")
    expect(page.get_by_role("radiogroup")).to_have_count(1)
    for key in ["Tab", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    expect(page.get_by_text("Because of The Silent Dragon (demo)").first).to_be_visible()
    page.keyboard.press("Tab")
    expect(card(page, "Your ratings").get_by_role("radio", name="5 of 5")).to_be_focused()

    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_focused()
    body = json.loads(shlex.split(page.evaluate("navigator.clipboard.readText()"))[-1])
    assert body["ratings"] == [{"item_id": "fantasy-1", "rating": 5}]

    card(page, "Your ratings").get_by_role("radio", name="5 of 5").press("Space")
    expect(page.get_by_text("Because of")).to_have_count(0)
    expect(card(page, "Your ratings").locator(":focus")).to_have_count(1)
    assert demo.model()["data"] == before


def test_on_a_phone_a_star_is_seen_to_change_the_list_and_scores_show(page, visit, demo):
    page.set_viewport_size(PHONE)
    visit(demo, "#try")
    page.get_by_role("radio", name="5 of 5").first.click()
    expect(page.get_by_text("Because of").first).to_be_attached()
    first = entries(page, "Recommended for you").first.inner_text()
    expect(page.locator(".glimpse").get_by_text(first)).to_be_in_viewport(ratio=1)

    go_to(page, "Models")
    score = page.get_by_role("cell", name=f"{demo.model()['active']['report_card']['rmse']:.3f}")
    expect(score).to_be_in_viewport(ratio=1)
    score.click(trial=True)  # which fails if something covers it


def test_the_controls_give_the_apis_list_and_its_curl(page, visit, demo):
    visit(demo, "#users")
    page.get_by_label("User id").fill("crime-fan-3")
    page.get_by_label("Only the tag").press_sequentially("FU")
    expect(page.locator("datalist").first.locator("option")).to_have_count(1)
    expect(page.locator("option[value=funny]")).to_be_attached()
    page.get_by_label("Only the tag").fill("funny")
    page.get_by_label("Seen items").select_option("Include")
    page.get_by_label("Diversity").select_option("0.3")
    page.get_by_label("Rank by").select_option("Newest")
    page.get_by_label("Only where").fill('{"price": {"lt": 10}}')
    page.get_by_label("Promote where").fill('{"sale": true}')
    page.keyboard.press("Enter")
    reply = demo.call(
        "GET",
        "/users/crime-fan-3/recommendations",
        **{"tag": "funny", "seen": "include", "diversity": 0.3, "rank_by": "newest"},
        where='{"price": {"lt": 10}}',
        promote='{"where": {"sale": true}, "share": 0.2}',
    )
    expect(entries(page, "Recommended")).to_have_text(titles(reply))
    _, address = shlex.split(card(page, "Recommended").locator("pre").inner_text())
    assert titles(demo.get(address).json()) == titles(reply)

    page.get_by_label("Only where").fill("{price")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("must be JSON")
    page.go_back()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_label("Only where")).to_have_value('{"price": {"lt": 10}}')


def test_an_item_shows_its_properties_and_what_is_bought_with_it(page, visit, demo):
    visit(demo, "#items?id=space-1")
    item = demo.call("GET", "/items/space-1")
    expect(page).to_have_title(f"{item['title']} · Predilect")
    expect(page.locator("dl")).to_contain_text(f"price{item['properties']['price']}")
    together = demo.call("GET", "/bought-together", item_id="space-1")
    assert together["basis"] == "baskets"
    expect(entries(page, "Bought with it")).to_have_text(titles(together))


def test_a_site_of_clicks_without_titles(page, visit, serve):
    client = serve()

    def click(*items):
        events = [{"user_id": "u", "item_id": f"sku-{n}", "type": "click"} for n in items]
        client.call("POST", "/events", events)

    click(1)
    visit(client, "#users?id=u")
    history = card(page, "History")
    expect(history.get_by_role("button", name="1 event", exact=True)).to_be_visible()
    click(*range(2, 31))
    page.get_by_role("button", name="Show").click()
    expect(history).to_contain_text("1 to 12 of 30")
    for text in ("13 to 24", "25 to 30"):
        history.get_by_role("button", name="Next").click()
        expect(history).to_contain_text(text)
    expect(history.get_by_role("link")).to_have_count(6)
    _, address = shlex.split(history.locator("pre").inner_text())
    assert len(client.get(address).json()["events"]) == 6
    expect(page.locator("main")).not_to_contain_text(re.compile("rating|★", re.IGNORECASE))

    for view in ("Overview", "Models", "Try it"):
        go_to(page, view)
        expect(page.locator("main")).not_to_contain_text(re.compile("rating|stars", re.IGNORECASE))
    page.get_by_label("Search by title or id").fill("sku-17")
    page.get_by_role("button", name="Click Item sku-17").click()
    expect(page.locator("pre")).to_contain_text('{"item_id":"sku-17","type":"click"}')
    expect(entries(page, "Recommended for you")).to_have_count(10)


def test_back_returns_to_the_same_place(page, visit, demo):
    visit(demo, "#items?offset=20")
    link = page.get_by_role("link", name="The Runaway Moonbase")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    assert place > 0
    link.click()
    expect(page.get_by_text("More like this")).to_be_in_viewport()
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(link).to_be_in_viewport()
    assert page.evaluate("scrollY") == place


def test_models_leave_scroll_focus_and_clicks_alone_during_a_training(page, visit, serve, demo_url):
    client, steps, sent = serve(demo_url), itertools.count(), []
    page.on("request", lambda request: request.method != "GET" and sent.append(request.method))

    def still_training(route):
        route.fulfill(
            json=client.model() | {"training": {"stage": "fit", "done": next(steps) / 99}}
        )

    page.route("**/model", still_training)
    page.set_viewport_size({"width": 1000, "height": 500})
    visit(client, "#models")
    button = page.get_by_role("row", name=re.compile("^1 ")).get_by_role("button")
    expect(button).to_have_text("Pin")
    page.evaluate("scrollTo(0, 150)")
    button.click(delay=1200)  # so that the progress moves between press and release
    expect(button).to_have_text("Release")
    expect(button).to_be_focused()
    assert page.evaluate("scrollY") == 150

    page.unroute("**/model")
    page.get_by_role("button", name="Train now").dblclick()
    expect(page.get_by_text("The pin on version 1 keeps version 2 from serving")).to_be_visible()
    button.click()
    expect(page.get_by_text("Serving version 2")).to_be_visible()
    assert sent == ["PUT", "POST", "DELETE"]


def test_it_says_when_the_next_training_is(page, visit, serve):
    client = serve()
    client.rate("u", i=3)
    visit(client)
    expect(page.get_by_text("No training has finished yet")).to_be_visible()
    expect(page.get_by_text("only when asked, with 1 change waiting")).to_be_visible()
    client.train()
    client.rate("u", i=4)
    visit(serve(auto_train=True))
    expect(page.get_by_text(re.compile(r"next training is due in \d+ seconds"))).to_be_visible()


def test_markup_stays_text_and_fits_a_phone(page, visit, serve):
    client = serve()
    id, title = f"{MARKUP}'/?#", MARKUP + "W" * 80
    fields = {"title": title, "tags": [MARKUP + "W" * 40], "properties": {MARKUP: MARKUP}}
    client.call("POST", "/items", [{"item_id": name, **fields} for name in (id, "other")])
    client.rate(id, **{id: 5})
    page.set_viewport_size(PHONE)
    visit(client, "#items")

    def check(count):
        expect(page.locator("main").get_by_text(title)).to_have_count(count)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    check(2)
    page.get_by_role("link", name=title).first.click()
    expect(page.get_by_text("1 rating, mean")).to_be_visible()
    check(2)
    go_to(page, "Users")
    page.get_by_label("User id").fill(id)
    page.keyboard.press("Enter")
    check(3)  # the rating, the entry, and its reason
    for view, count in {"Try it": 4, "Overview": 2, "Results": 0, "Models": 0}.items():
        go_to(page, view)
        check(count)
    assert "script-src 'self'" in client.get("/").headers["content-security-policy"]


def test_the_api_docs_work_offline(page, visit, demo):
    visit(demo, "docs")
    expect(page.get_by_text("/ratings", exact=True)).to_be_visible()
