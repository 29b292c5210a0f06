"""Waits for the app, then takes the steps until one fails."""

import socket
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from core.journeys.runner.notes import Notes, Obstacle, StepFailed, detail
from core.journeys.runner.requests import Client
from core.journeys.runner.values import filled

if TYPE_CHECKING:
    from core.journeys.runner.pages import Tab

PROBE_PAUSE = 0.1


def walk(orders: dict[str, Any], notes: Notes) -> None:
    _require_free(orders["port"])
    origin, seconds = f"http://localhost:{orders['port']}", orders["step_seconds"]
    with ExitStack() as stack:
        tab = None
        if orders["chromium"]:
            from core.journeys.runner.browser import opened
            from core.journeys.runner.pages import Tab

            tab = Tab(stack.enter_context(opened(orders["chromium"])), origin, seconds, notes)
        # The service starts the app when it hears this.
        print(flush=True)
        notes.unready = detail(_wait(origin, orders["ready"], orders["ready_seconds"]))
        if not notes.unready:
            _take(orders["steps"], Client(origin, seconds), tab, notes)


def _require_free(port: int) -> None:
    try:
        socket.create_connection(("localhost", port), timeout=1).close()
    except OSError:
        return
    raise Obstacle(f"Something else listens on port {port}, which the app needs. Stop it first.")


def _wait(origin: str, path: str, seconds: float) -> str:
    """Why it never became ready."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            Client(origin, max(1, deadline - time.monotonic())).take({"request": f"GET {path}"}, {})
        except StepFailed as failure:
            if time.monotonic() >= deadline:
                return f"The app wasn't ready after {seconds:g} s. GET {path}: {failure}"
            time.sleep(PROBE_PAUSE)
        else:
            return ""


def _take(steps: list[dict[str, Any]], client: Client, tab: "Tab | None", notes: Notes) -> None:
    saved: dict[str, Any] = {}
    for written in steps:
        try:
            step = filled(written, saved)
            shown = tab.take(step) if tab and "request" not in step else client.take(step, saved)
        except StepFailed as failure:
            notes.failure = detail(str(failure))
            if tab:
                tab.show_failure()
            return
        notes.passed.append(detail(shown))
