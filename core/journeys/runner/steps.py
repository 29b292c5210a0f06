"""Waits for the app, then takes the steps until one fails."""

import json
import re
import socket
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from core.journeys.runner.notes import Notes, Obstacle, StepFailed, detail
from core.journeys.runner.requests import HttpClient

if TYPE_CHECKING:
    from core.journeys.runner.browser import Tab

PROBE_PAUSE = 0.1


_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")
_HOLD_JSON = ("body", "expect_json")


def walk(task: dict[str, Any], notes: Notes) -> None:
    _require_free(task["port"])
    origin, seconds = f"http://localhost:{task['port']}", task["step_seconds"]
    with ExitStack() as stack:
        tab = None
        if task["chromium"]:
            from core.journeys.runner.browser import Tab, opened

            tab = Tab(stack.enter_context(opened(task["chromium"])), origin, seconds, notes)
        # The service starts the app when it hears this.
        print(flush=True)
        notes.unready = detail(_wait(origin, task["ready"], task["ready_seconds"]))
        if not notes.unready:
            _take(task["steps"], HttpClient(origin, seconds), tab, notes)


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
            HttpClient(origin, max(1, deadline - time.monotonic())).take({"request": f"GET {path}"}, {})
        except StepFailed as failure:
            if time.monotonic() >= deadline:
                return f"The app wasn't ready after {seconds:g} s. GET {path}: {failure}"
            time.sleep(PROBE_PAUSE)
        else:
            return ""


def _take(steps: list[dict[str, Any]], client: HttpClient, tab: "Tab | None", notes: Notes) -> None:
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


def filled(step: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    return {key: _fill(value, saved, keeps_type=key in _HOLD_JSON) for key, value in step.items()}


def _fill(value: Any, saved: dict[str, Any], *, keeps_type: bool) -> Any:
    if isinstance(value, dict):
        return {key: _fill(each, saved, keeps_type=keeps_type) for key, each in value.items()}
    if isinstance(value, list):
        return [_fill(each, saved, keeps_type=keeps_type) for each in value]
    if not isinstance(value, str):
        return value
    if keeps_type and (whole := _PLACEHOLDER.fullmatch(value)):
        return _look_up(whole[1], saved)
    return _PLACEHOLDER.sub(lambda found: _as_text(_look_up(found[1], saved)), value)


def _look_up(name: str, saved: dict[str, Any]) -> Any:
    if name.lower() not in saved:
        raise StepFailed(f"No earlier step saved {name}.")
    return saved[name.lower()]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
