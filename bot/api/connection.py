"""A client's connection to the service: its address, its token, and retries while it restarts."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import httpx2 as httpx
from pydantic import BaseModel, ValidationError

from bot.api.payloads import Problem
from core.errors import ThreadsmithError
from core.network.clients import http_client
from core.network.obstacles import obstacle_behind

DEFAULT_URL = "http://127.0.0.1:8080"
FIRST_CONTACT_SECONDS = 2
"""A service that has never answered is more likely a wrong address than one that is restarting."""
LONGEST_PAUSE = 2
# Longer than a stream's keep-alive, and than any `wait` that a client of ours asks for.
TIMEOUT = httpx.Timeout(45, connect=10)
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout)
_PROXY_FAILURES = (502, 503, 504)


class ClientError(ThreadsmithError):
    """The request can't be made as it is."""


class Rejected(ClientError):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.status = problem.status


class ServiceUnreachable(ClientError):
    """No Threadsmith answers there, or it can't serve now."""


@dataclass
class ApiConnection:
    http: httpx.AsyncClient
    patience: float
    """Seconds for which a request is tried again."""
    has_answered: bool = False

    @property
    def address(self) -> str:
        return str(self.http.base_url).rstrip("/")

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str | float | None] | None = None,
        body: BaseModel | None = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        request = self.http.build_request(
            method,
            f"/v1/{path}",
            params={name: value for name, value in (query or {}).items() if value is not None},
            json=body and body.model_dump(mode="json", exclude_defaults=True),
            headers=headers,
        )
        began, pause = time.monotonic(), 0.1
        while isinstance(outcome := await self._attempt(request, stream), _Retry):
            patience = self.patience if self.has_answered else FIRST_CONTACT_SECONDS
            pause = max(min(pause * 2, LONGEST_PAUSE), outcome.pause)
            if time.monotonic() - began + pause > patience:
                raise ServiceUnreachable(outcome.cause)
            await asyncio.sleep(pause)
        return outcome

    async def _attempt(self, request: httpx.Request, stream: bool) -> "httpx.Response | _Retry":
        try:
            response = await self.http.send(request, stream=stream)
            if not response.is_success:
                await response.aread()
        except httpx.RequestError as error:
            if isinstance(error, _UNSENT) and (obstacle := obstacle_behind(error)):
                return _Retry(f"Can't reach {self.address}: {obstacle}.")
            cause = str(error).rstrip(".") or type(error).__name__
            return self._retry(request, cause, is_unsent=isinstance(error, _UNSENT))
        if response.is_success:
            self.has_answered = True
            return response
        with suppress(ValidationError):
            return self._refusal(response, Problem.model_validate_json(response.content))
        if response.status_code in _PROXY_FAILURES:
            return self._retry(request, f"HTTP {response.status_code}", is_unsent=False)
        raise self.wrong_service(f"HTTP {response.status_code}")

    def _retry(self, request: httpx.Request, cause: str, *, is_unsent: bool) -> "_Retry":
        if not (is_unsent or request.method == "GET" or "Idempotency-Key" in request.headers):
            raise ServiceUnreachable(
                f"No reply came from {self.address} ({cause}), so that may or may not have been done. "
                "Look at the run before you try again."
            )
        return _Retry(
            f"Can't reach {self.address} ({cause}). Check THREADSMITH_URL, and that the service is running."
        )

    def _refusal(self, response: httpx.Response, problem: Problem) -> "_Retry":
        self.has_answered = True
        if problem.status == 429:
            seconds = response.headers.get("Retry-After", "")
            return _Retry(problem.detail, int(seconds) if seconds.isdecimal() else 0)
        if problem.status == 401:
            raise ClientError(f"THREADSMITH_TOKEN was refused. {problem.detail}")
        raise ServiceUnreachable(problem.detail) if problem.status >= 500 else Rejected(problem)

    def wrong_service(self, sign: str) -> ServiceUnreachable:
        return ServiceUnreachable(
            f"{self.address} doesn't answer as this version of Threadsmith does ({sign}). "
            "Check THREADSMITH_URL."
        )


@dataclass(frozen=True)
class _Retry:
    cause: str
    pause: float = 0


@asynccontextmanager
async def open_connection(patience: float) -> AsyncIterator[ApiConnection]:
    url, headers = _url(), {"Authorization": f"Bearer {_token()}"}
    async with http_client(base_url=url, headers=headers, timeout=TIMEOUT) as http:
        yield ApiConnection(http, patience)


def _url() -> httpx.URL:
    given = os.environ.get("THREADSMITH_URL", "").strip() or DEFAULT_URL
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(given.rstrip("/").removesuffix("/v1"))
        is_bare = not (url.userinfo or url.query or url.fragment)
        if url.scheme in ("http", "https") and url.host and is_bare and 0 <= (url.port or 0) < 2**16:
            return url
    raise ClientError(f"THREADSMITH_URL must be the service's address alone, such as {DEFAULT_URL}.")


def _token() -> str:
    if not (token := os.environ.get("THREADSMITH_TOKEN", "").strip()):
        raise ClientError("Set THREADSMITH_TOKEN to the token of one of the service's [clients.*].")
    if not re.fullmatch(r"[ -~]+", token):
        raise ClientError("THREADSMITH_TOKEN holds a line break or a character beyond ASCII. Copy it again.")
    return token
