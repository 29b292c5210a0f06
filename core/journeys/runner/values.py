"""Carries values from one step to later ones."""

import json
import re
from typing import Any

from core.journeys.runner.notes import StepFailed

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")
_HOLD_JSON = ("body", "expect_json")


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
