"""One Chromium for each worker. A file brings its own `world`, from `open_console`."""

import pytest_asyncio

from tests.console.browser import DESKTOP, open_browser, sign_in
from tests.e2e.console import link_for


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with open_browser() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def new_page(request, browser):
    """Opens a page with cookies and storage of its own. `options` are those of Playwright's `new_context`.

    The test fails if a script throws or breaks the Content-Security-Policy, in that page or a tab it opens.
    """
    marker = request.node.get_closest_marker("asyncio")
    # In another loop, the test would hang.
    assert marker.kwargs.get("loop_scope") == "session", "Set `pytestmark = in_browser_loop`."
    contexts, complaints = [], []

    async def open_page(base_url=None, **options):
        context = await browser.new_context(**{"base_url": base_url, "viewport": DESKTOP} | options)
        contexts.append(context)
        context.on("weberror", lambda thrown: complaints.append(thrown.error.stack or thrown.error.message))
        context.on("console", lambda said: "Security Policy" in said.text and complaints.append(said.text))
        return await context.new_page()

    yield open_page
    for context in contexts:
        await context.close()
    assert complaints == []


@pytest_asyncio.fixture(loop_scope="session")
async def page_of_alice(world, new_page):
    """Opens a blank page with the cookie of `world.alice`, which spares signing in."""

    async def open_page(**options):
        page, (name, value) = await new_page(world.service.url, **options), world.alice.cookie.split("=")
        await page.context.add_cookies([{"name": name, "value": value, "url": world.service.url}])
        return page

    return open_page


@pytest_asyncio.fixture(loop_scope="session")
async def page(world, new_page):
    """Alice's, at the first page."""
    link = await link_for(world, "UALICE")
    page = await new_page(link.partition("/console")[0])
    await sign_in(page, link)
    return page
