"""HTTP steps."""

import json
import string
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPException
from typing import Any
from urllib.parse import quote
from urllib.request import HTTPCookieProcessor, HTTPHandler, OpenerDirector, Request

from core.journeys.runner.notes import StepFailed

LARGEST_BODY = 5_000_000
SHOWN_BODY = 1000


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    def __str__(self) -> str:
        return f"{self.status} {' '.join(self.body[:SHOWN_BODY].decode(errors='replace').split())}".strip()

    def header(self, name: str) -> str:
        if not (values := self.headers.get_all(name)):
            raise StepFailed(f"The response has no {name} header.")
        return ", ".join(values)

    def at(self, path: str) -> Any:
        """Several matches make a list."""
        from jsonpath_rfc9535 import JSONPathError, find

        try:
            values = find(path, json.loads(self.body)).values()
        except (ValueError, RecursionError, JSONPathError):
            raise StepFailed(f"The response isn't JSON of up to {LARGEST_BODY:,} bytes: {self}") from None
        if not values:
            raise StepFailed(f"Nothing is at {path} in: {self}")
        return values[0] if len(values) == 1 else values


class HttpClient:
    def __init__(self, origin: str, seconds: float) -> None:
        self._origin, self._seconds = origin, seconds
        # With only these, it follows no redirect and uses no proxy, so it talks to nothing but the app.
        self._opener = OpenerDirector()
        self._opener.add_handler(HTTPHandler())
        self._opener.add_handler(HTTPCookieProcessor())

    def take(self, step: dict[str, Any], saved: dict[str, Any]) -> str:
        response = self._send(step)
        require_status(response.status, step, str(response))
        for name, wanted in step.get("expect_headers", {}).items():
            if wanted.lower() not in (found := response.header(name)).lower():
                raise StepFailed(f"Expected {wanted!r} in the {name} header, got {found!r}.")
        for path, wanted in step.get("expect_json", {}).items():
            if not _same(value := response.at(path), wanted):
                raise StepFailed(f"Expected {json.dumps(wanted)} at {path}, got {json.dumps(value)}.")
        for name, source in step.get("save", {}).items():
            saved[name] = response.at(source) if source.startswith("$") else response.header(source)
        return str(response)

    def _send(self, step: dict[str, Any]) -> Response:
        method, path = step["request"].split(" ", 1)
        body, headers = step.get("body"), step.get("headers", {})
        if not isinstance(body, str | None):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        try:
            url, data = self._origin + quote(path, string.punctuation), body.encode() if body else None
            with self._opener.open(Request(url, data, headers, method=method), timeout=self._seconds) as got:
                return Response(got.status, got.headers, got.read(LARGEST_BODY))
        except (OSError, HTTPException, ValueError) as error:
            raise StepFailed(f"No answer ({getattr(error, 'reason', error)}).") from None


def require_status(status: int, step: dict[str, Any], shown: str) -> None:
    wanted = step.get("status")
    if status != wanted if wanted else status >= 400:
        raise StepFailed(f"Expected status {wanted or 'below 400'}, got {shown}")


def _same(one: Any, other: Any) -> bool:
    """To Python, true is 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
