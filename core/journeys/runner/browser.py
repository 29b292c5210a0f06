"""Starts Chromium so that the same page gives the same pixels."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Error, Page, sync_playwright

from core.journeys.runner.notes import Obstacle

_UNWANTED_FEATURES = [
    # The address bar's own pages, which cost nearly a third of a start.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "PreloadTopChromeWebUI", "InitialWebUI"),
    # Our list replaces Playwright's, so it repeats those that bear on driving a page.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "MediaRouter", "OptimizationHints"),
]
_FLAGS = [
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"),
    *("--font-render-hinting=none", "--disable-lcd-text", "--disable-partial-raster", "--no-proxy-server"),
    # A sandbox has no way out in any case. Without one, pages should still behave the same.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@contextmanager
def opened(chromium: str, scale: int = 1) -> Iterator[Page]:
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
            page = browser.new_page(
                viewport={"width": 1280, "height": 720},
                device_scale_factor=scale,
                locale="en-US",
                timezone_id="UTC",
                reduced_motion="reduce",
                accept_downloads=False,
            )
        except Error as error:
            said = [line.partition("[err]")[2].strip() for line in error.message.splitlines()]
            why = next(filter(None, reversed(said)), first_line(error))[:300]
            raise Obstacle(f"Chromium didn't start ({why}). Set browser.chromium to one that does.") from None
        yield page
        browser.close()


def first_line(error: Error) -> str:
    return error.message.partition("\n")[0].split(": ", 1)[-1]
