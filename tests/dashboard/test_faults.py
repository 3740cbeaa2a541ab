import signal

import pytest
from playwright.sync_api import expect

from tests.servers import Process


def give_key(page, key):
    page.get_by_role("dialog").get_by_role("textbox").fill(key)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_a_wrong_key_is_refused_and_the_working_one_is_kept(page, visit, serve, demo_url):
    client = serve(demo_url, api_keys="full", read_keys="reader")
    client.headers["X-API-Key"] = "full"
    visit(client, "#models")
    dialog = page.get_by_role("dialog")
    press(page, "Cancel")
    press(page, "Enter a key")
    give_key(page, "wrong")
    expect(dialog).to_contain_text("Not accepted.")
    give_key(page, "reader")

    press(page, "Pin")
    give_key(page, "reader")
    expect(dialog).to_contain_text("that key may only read")
    give_key(page, "wrong")
    expect(dialog).to_contain_text("Not accepted. The key that you had is still in use.")
    press(page, "Cancel")
    page.get_by_role("link", name="Items").click()
    expect(page.get_by_text("240 items")).to_be_visible()

    page.go_back()
    press(page, "Pin")
    give_key(page, "full")
    expect(page.get_by_text("and pinned")).to_be_visible()
    assert client.model()["pinned"]
    press(page, "Change key")
    press(page, "Forget the key")
    expect(dialog).to_contain_text("This needs a key")
    expect(page.get_by_text("Serving version")).to_have_count(0)


@pytest.mark.parametrize(
    ("view", "address", "shown"),
    [
        ("overview", "**/model", "Report card"),
        ("models", "**/model/versions", "bias-svd-bayes"),
        ("users?id=space-fan-1", "**/events?n=1", "1 to 12 of"),
    ],
)
def test_a_request_that_fails_once_is_tried_again(page, visit, demo, view, address, shown):
    html = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
    page.route(address, lambda route: route.fulfill(**html), times=1)
    visit(demo, f"#{view}")
    expect(page.get_by_role("alert")).to_contain_text("A proxy answered 502")
    expect(page.get_by_text(shown)).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_pin_is_tried_again_after_its_view_is_left(page, visit, serve, demo_url):
    client = serve(demo_url)
    page.route("**/model/pin", lambda route: route.abort(), times=1)
    visit(client, "#models")
    press(page, "Pin")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_role("link", name="Items").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert client.model()["pinned"]


def test_a_request_that_hangs_is_given_up_and_sent_again(page, visit, demo):
    page.clock.install()
    page.route("**/items?n=20&offset=20", lambda route: None, times=1)
    with page.expect_request("**/items?n=20&offset=20"):
        visit(demo, "#items?offset=20")
    page.clock.fast_forward(8000)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_text("21 to 40 of 240")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_outages_behind_nginx_under_a_prefix(page, visit, launch, nginx, postgres, stack, tmp_path):
    settings = {"database_url": postgres.new_database(), "root_path": "/reco", "api_keys": "key"}
    server = launch("serve", auto_train=False, **settings)
    client = nginx(server.ready())
    client.headers["X-API-Key"] = "key"
    client.rate("a/b", first=5)
    visit(client, "#users?id=a%2Fb")
    give_key(page, "key")
    expect(page.get_by_role("link", name="Item first")).to_be_visible()
    expect(page.locator("pre").last).to_contain_text("/reco/users/a%2Fb/ratings")

    server.stop(signal.SIGKILL)
    press(page, "Show")
    expect(page.get_by_role("alert")).to_have_text(
        "A proxy answered 502 in place of the server. Trying again…"
    )
    expect(page.get_by_role("link", name="Item first")).to_be_visible()
    arguments = "serve", "--port", server.port
    stack.enter_context(Process(*arguments, cwd=tmp_path, auto_train=False, **settings))
    expect(page.get_by_role("alert")).to_have_count(0)

    postgres.stop()
    try:
        expect(page.get_by_role("alert")).to_contain_text("database")
    finally:
        postgres.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    client.rate("a/b", second=4)
    press(page, "Show")
    expect(page.get_by_role("link", name="Item second")).to_be_visible()
