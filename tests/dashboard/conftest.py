import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser(missing):
    path = shutil.which("chromium") or missing("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=NO_NETWORK)


@pytest.fixture
def page(browser):
    """The test fails if the page throws, breaks its policy, or loads from elsewhere."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []

        def on_dialog(dialog):
            if dialog.type != "beforeunload":
                faults.append(dialog)
            dialog.accept()

        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", on_dialog)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda r: r.url.startswith(("http://127.0.0.1", "data:")) or faults.append(r)
        )
        yield page
        assert faults == []


@pytest.fixture
def visit(page):
    return lambda client, address="": page.goto(f"{str(client.base_url).rstrip('/')}/{address}")
