import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import PATIENCE_SECONDS

MARKUP = "<img src=x onerror=alert(1)>"
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser(missing):
    path = shutil.which("chromium") or missing("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=NO_NETWORK)


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it throws, breaks its policy, or loads from elsewhere."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda r: r.url.startswith(("http://127.0.0.1", "data:")) or faults.append(r)
        )

        def visit(client, address):
            page.goto(f"{client.base_url}/{address}")
            return page

        yield visit
        assert faults == []


def test_an_empty_database_takes_a_dropped_file(visit, serve):
    page = visit(serve(auto_train=True), "")
    expect(page.get_by_role("heading", name="Welcome to Predilect")).to_be_visible()

    def drop(text):
        script = (
            "t => { const d = new DataTransfer(); d.items.add(new File([t], 'a.csv')); return d }"
        )
        page.locator(".drop").dispatch_event(
            "drop", {"dataTransfer": page.evaluate_handle(script, text)}
        )

    drop("user_id,item_id,rating\na,b,9\n")
    expect(page.locator(".notice.bad")).to_contain_text("PREDILECT_RATING_SCALE")
    drop("user_id,item_id,rating\na,b,4\nc,b,5\n")
    expect(page.get_by_text("Stored 2 ratings")).to_be_visible()
    expect(page.get_by_text("Serving version 1")).to_be_visible()


def test_the_overview_shows_the_report_card(visit, demo):
    page = visit(demo, "")
    expect(page.locator(".verdict")).to_have_text(demo.model()["active"]["report_card"]["summary"])
    expect(page.locator(".histogram .bar")).to_have_count(5)


def test_stars_by_keyboard_change_the_list_and_store_nothing(visit, demo):
    before = demo.model()["data"]
    page = visit(demo, "#try")
    page.get_by_label("Search titles").fill("silent dragon")
    expect(page.get_by_role("group")).to_have_count(1)
    for key in ["Tab"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_text("Because of The Silent Dragon (demo)").first).to_be_visible()
    expect(page.locator("pre")).to_contain_text('{"item_id":"fantasy-1","rating":5}')
    page.keyboard.press("Enter")
    expect(page.get_by_text("Because of")).to_have_count(0)
    assert demo.model()["data"] == before


def test_a_users_list_is_the_apis(visit, demo):
    page = visit(demo, "#users")
    page.get_by_label("User id").fill("crime-fan-3")
    page.get_by_label("Only the tag").fill("funny")
    page.keyboard.press("Enter")
    items = demo.call("GET", "/users/crime-fan-3/recommendations", tag="funny")["items"]
    links = page.locator("section", has_text="Recommended").get_by_role("link")
    expect(links).to_have_text([item["title"] for item in items])
    links.first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(items[0]["title"])
    expect(page.get_by_role("listitem")).to_have_count(10)


def test_markup_stays_text_and_fits_a_phone(visit, serve):
    client = serve()
    id = f"{MARKUP}'/?#"
    items = [
        {"item_id": name, "title": MARKUP + "W" * 80, "tags": [MARKUP]} for name in (id, "other")
    ]
    client.call("POST", "/items", items)
    client.rate(id, **{id: 5})
    page = visit(client, "#items")
    page.set_viewport_size({"width": 360, "height": 700})

    def check(count):
        expect(page.locator("main").get_by_text(items[0]["title"])).to_have_count(count)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    check(2)
    page.get_by_role("link", name=items[0]["title"]).first.click()
    expect(page.get_by_text("More like this")).to_be_visible()
    check(2)
    page.get_by_role("link", name="Users").click()
    page.get_by_label("User id").fill(id)
    page.keyboard.press("Enter")
    check(3)  # the rating, the entry, and its reason
    page.get_by_role("link", name="Try it").click()
    check(4)
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("Changes waiting")).to_be_visible()
    check(0)
    assert "script-src 'self'" in client.get("/").headers["content-security-policy"]


def test_it_asks_for_a_key_then_trains_pins_and_releases(visit, serve):
    client = serve(api_keys="full", read_keys="reader")
    client.headers["X-API-Key"] = "full"
    client.rate("u", i=3)
    page = visit(client, "#models")

    def give(key):
        page.get_by_role("textbox").fill(key)
        page.keyboard.press("Enter")

    give("reader")
    page.get_by_role("button", name="Train now").click()
    expect(page.get_by_role("dialog")).to_contain_text("may only read")
    give("full")
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_text("and pinned")).to_be_visible()
    assert client.model()["pinned"]
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_role("button", name="Pin")).to_be_visible()
    assert not client.model()["pinned"]


def test_the_api_docs_work_offline(visit, demo):
    expect(visit(demo, "docs").get_by_text("/ratings", exact=True)).to_be_visible()
