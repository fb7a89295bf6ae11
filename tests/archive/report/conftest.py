import pytest
from programs import need


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=need("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """A tab in Chromium. The test fails if a script on its page does."""
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []
