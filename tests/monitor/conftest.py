"""A tab in Chromium, which fails its test on a script error or a request to another host."""

import pytest
from programs import TIMEOUT, need


@pytest.fixture(scope="module")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=TIMEOUT * 1000)
    return expect


@pytest.fixture(scope="module")
def tab():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=quiet)
        tab = browser.new_page(locale="en-GB", timezone_id="UTC")
        tab.faults = []
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("console", lambda log: "Policy" in log.text and tab.faults.append(log.text))
        tab.on("request", lambda ask: "//127.0.0.1" in ask.url or tab.faults.append(ask.url))
        yield tab


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    tab.goto("about:blank")
    faults, tab.faults = tab.faults, []
    assert faults == []
