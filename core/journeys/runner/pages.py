"""Browser steps."""

from contextlib import suppress
from typing import Any

from playwright.sync_api import ConsoleMessage, Error, Page, Response
from playwright.sync_api import TimeoutError as Timeout

from core.journeys.runner.browser import first_line
from core.journeys.runner.notes import FAILURE, Notes, StepFailed, detail
from core.journeys.runner.requests import require_status

TALLEST = 6000
PAGE_MILLISECONDS = 30_000
SETTLE_MILLISECONDS = 2000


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
