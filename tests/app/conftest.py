import re

import pytest
from playwright.sync_api import expect

from tests import pages


@pytest.fixture(scope="module")
def browser():
    with pages.chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a tab. It may raise no error, break no policy and ask nothing of another server."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 680}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    own = re.compile(r"(blob:)?http://127\.0\.0\.1:|data:")
    context.on("request", lambda request: own.match(request.url) or faults.append(request.url))

    def open_tab(address, video=None):
        page = context.new_page()
        page.goto(address + (f"#view=videos&video={video}" if video else ""))
        if video:
            expect(page.locator("#name")).to_have_text(video)
            expect(page.locator("#frame")).to_have_text("frame 0")
            expect(page.locator("#screen p")).to_be_empty()
        return page

    yield open_tab
    context.close()
    assert not faults
