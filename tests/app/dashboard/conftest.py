import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server import Server

expect.set_options(timeout=30_000)
# The headless shell opens no window for each test, and so takes far less time.
_PROGRAMS = "chromium-headless-shell", "chromium", "chromium-browser"


# Not for the whole run: Playwright's event loop would keep other tests from starting their own.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if not program:
        pytest.skip("Chromium is not installed (no chromium-headless-shell or chromium on PATH)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tolerated():
    """Patterns of the console errors that a test provokes. Chromium logs every failed request."""
    return []


@pytest.fixture
def page(browser, tolerated):
    """Fails its test on any other console error, and on any request to another origin."""
    errors, strays = [], []
    context = browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True)
    page = context.new_page()

    def note_message(message):
        if message.type in ("error", "warning"):
            errors.append(message.text)

    def note_request(request):
        if request.is_navigation_request() and page.url == "about:blank":
            return
        origin = re.match(r"https?://[^/]+/", page.url)[0]
        if not request.url.removeprefix("blob:").startswith((origin, "data:")):
            strays.append(request.url)

    context.on("console", note_message)
    context.on("weberror", lambda found: errors.append(str(found.error)))
    context.on("dialog", lambda dialog: (errors.append(f"{dialog.type} dialog"), dialog.dismiss()))
    context.on("request", note_request)
    yield page
    context.close()
    assert not strays
    assert not [text for text in errors if not any(re.search(ok, text) for ok in tolerated)]


@pytest.fixture
def own_server(tmp_path):
    """A server with no sessions, that a test may stop."""
    with Server(tmp_path) as running:
        yield running
