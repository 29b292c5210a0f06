"""Starts Chromium so that the same page gives the same pixels, and takes browser steps in it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from playwright.sync_api import ConsoleMessage, Error, Page, Response, sync_playwright
from playwright.sync_api import TimeoutError as Timeout

from core.journeys.runner.notes import FAILURE, Notes, Obstacle, StepFailed, detail
from core.journeys.runner.requests import require_status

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


TALLEST = 6000
PAGE_MILLISECONDS = 30_000
SETTLE_MILLISECONDS = 2000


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


class Tab:
    def __init__(self, page: Page, origin: str, seconds: float, notes: Notes) -> None:
        self._page, self._origin, self._seconds, self._notes = page, origin, seconds, notes
        page.set_default_timeout(seconds * 1000)
        page.set_default_navigation_timeout(max(seconds * 1000, PAGE_MILLISECONDS))
        page.on("console", self._hear_console)
        page.on("response", self._hear_response)
        page.on("pageerror", lambda error: self._complain(f"Uncaught error: {error.message}"))
        page.on("requestfailed", lambda sent: self._complain(f"Failed request: {sent.url} {sent.failure}"))
        page.on("dialog", lambda dialog: dialog.accept())

    def take(self, step: dict[str, Any]) -> str:
        try:
            return self._take(step)
        except Timeout:
            raise StepFailed(f"{_missed(step)} within {self._seconds:g} s.") from None
        except Error as error:
            raise StepFailed(first_line(error).replace(self._origin, "")) from None

    def show_failure(self) -> None:
        if self._page.url.startswith(self._origin):
            with suppress(Error):
                self._shoot(FAILURE, [])
                self._notes.failure += f"\nThe page then:\n{self._tree('body')}"

    def _take(self, step: dict[str, Any]) -> str:
        page = self._page
        match step:
            case {"goto": path}:
                self._go(path, step)
            case {"click": selector}:
                page.locator(selector).click()
            case {"fill": selector}:
                page.locator(selector).fill(step.get("value", ""))
            case {"press": key}:
                page.keyboard.press(key)
            case {"expect": text}:
                scope = page.locator(step.get("within", "body"))
                scope.get_by_text(text).filter(visible=True).first.wait_for()
            case {"screenshot": name}:
                with suppress(Timeout):
                    page.wait_for_load_state("networkidle", timeout=SETTLE_MILLISECONDS)
                self._shoot(name, step.get("masks", []))
            case {"tree": selector}:
                return self._tree(selector)
        return ""

    def _go(self, path: str, step: dict[str, Any]) -> None:
        if viewport := step.get("viewport"):
            width, height = map(int, viewport.split("x"))
            self._page.set_viewport_size({"width": width, "height": height})
        if response := self._page.goto(self._origin + path):
            require_status(response.status, step, f"{response.status}.")

    def _tree(self, selector: str) -> str:
        return detail(self._page.locator(selector).aria_snapshot())

    def _shoot(self, name: str, masks: list[str]) -> None:
        width = self._page.viewport_size["width"] if self._page.viewport_size else TALLEST
        png = self._page.screenshot(
            full_page=True,
            clip={"x": 0, "y": 0, "width": width, "height": TALLEST},
            animations="disabled",
            mask=[self._page.locator(mask) for mask in masks],
            mask_color="#888888",
            timeout=PAGE_MILLISECONDS,
        )
        self._notes.add_picture(name, png)

    def _hear_console(self, message: ConsoleMessage) -> None:
        # A failed request is noted by itself, with its address.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self._complain(f"Console error: {message.text}")

    def _hear_response(self, response: Response) -> None:
        if response.status >= 400 and not response.url.endswith("/favicon.ico"):
            self._complain(f"Failed request: {response.request.method} {response.url} {response.status}")

    def _complain(self, text: str) -> None:
        self._notes.complain(text.replace(self._origin, ""))


def _missed(step: dict[str, Any]) -> str:
    if "expect" in step:
        return "The text didn't show"
    if "goto" in step or "screenshot" in step:
        return "The page didn't load"
    return "No such element was visible and usable"
