"""Calls to a forge's REST API: bounded, typed at the edge, and explained when they fail."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import httpx2
import stamina
from pydantic import TypeAdapter, ValidationError

from core.errors import ThreadsmithError
from core.forges.records import ForgePage

T = TypeVar("T")
Token = Callable[[], Awaitable[str]]

REQUEST_SECONDS = 30
READ_ATTEMPTS = 3
PAGE_SIZE = 30
MOST_PAGES = 50
LARGEST_ANSWER = 8_000_000
LARGEST_DOWNLOAD = 200_000_000
LONGEST_COMPLAINT = 300
_ANY_OBJECT = TypeAdapter(dict[str, object])


class ForgeError(ThreadsmithError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ForgeUnavailable(ForgeError):
    """A write that ends in this may have happened."""


@dataclass(frozen=True)
class Api:
    http: Callable[[], httpx2.AsyncClient]
    url: str
    token: Token
    credentials: str
    """How errors name them."""
    headers: Mapping[str, str]
    size_parameter: str = "per_page"

    async def get(self, shape: type[T], path: str, **query: str | int) -> T:
        return self._parse(shape, (await self._read(path, query))[0])

    async def page(self, shape: type[T], path: str, page: int, **query: str | int) -> ForgePage[T]:
        items, has_more = await self.paged(list[shape], path, page, **query)  # type: ignore[valid-type]
        return ForgePage(items, has_more)

    async def paged(self, shape: type[T], path: str, page: int, **query: str | int) -> tuple[T, bool]:
        content, headers = await self._read(path, {**query, "page": page, self.size_parameter: PAGE_SIZE})
        # Some of Gitea's lists have a total and no links.
        total = headers.get("x-total-count", "")
        has_more = 'rel="next"' in headers.get("link", "") or (
            total.isdigit() and int(total) > page * PAGE_SIZE
        )
        return self._parse(shape, content), has_more

    async def each(self, shape: type[T], path: str, **query: str | int) -> AsyncIterator[T]:
        for number in range(1, MOST_PAGES + 1):
            page = await self.page(shape, path, number, **query)
            for item in page.items:
                yield item
            if not page.has_more:
                return
        raise ForgeError(f"The forge lists more than {MOST_PAGES * PAGE_SIZE:,} entries at {path}.")

    async def send(self, shape: type[T], method: str, path: str, **body: object) -> T:
        """Never repeated here: the caller must first look up what became of it."""
        return self._parse(shape, (await self._request(method, path, {}, body))[0])

    async def tail(self, path: str) -> bytes:
        """The last `LARGEST_ANSWER` bytes."""
        return (await self._read(path, {}, LARGEST_DOWNLOAD))[0]

    async def _read(
        self, path: str, query: Mapping[str, str | int], limit: int = LARGEST_ANSWER
    ) -> tuple[bytes, httpx2.Headers]:
        retrying = stamina.AsyncRetryingCaller(attempts=READ_ATTEMPTS)
        return await retrying(ForgeUnavailable, self._request, "GET", path, query, None, limit)

    async def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int],
        body: object,
        limit: int = LARGEST_ANSWER,
    ) -> tuple[bytes, httpx2.Headers]:
        headers = {**self.headers, "Authorization": f"Bearer {await self.token()}"}
        try:
            # Logs redirect to other hosts, to which the client sends no Authorization.
            async with self.http().stream(
                method,
                self.url + path,
                params=query,
                json=body,
                headers=headers,
                timeout=REQUEST_SECONDS,
                follow_redirects=method == "GET",
            ) as response:
                content = await _download(response, limit)
        except httpx2.HTTPError as error:
            raise ForgeUnavailable(
                f"The forge at {self.url} didn't answer ({type(error).__name__}). Try again later."
            ) from None
        if not response.is_success:
            raise self._refusal(response, path, content)
        return content, response.headers

    def _refusal(self, response: httpx2.Response, path: str, content: bytes) -> ForgeError:
        status, said = response.status_code, _complaint(content)
        if status >= 500:
            return ForgeUnavailable(f"The forge failed with HTTP {status}. Try again later.", status)
        if status == 429 or (status == 403 and "rate limit" in said.lower()):
            problem = "The forge's rate limit is used up. Try again later."
        elif status in (401, 403):
            problem = f"The forge refused access ({said}). Check {self.credentials} and its permissions."
        elif status == 404:
            problem = f"The forge has no {path}, or hides it from {self.credentials}."
        elif response.is_redirect:
            problem = "The repository has moved. Put its new address in the project's config."
        else:
            problem = f"The forge turned that down with HTTP {status}: {said}."
        return ForgeError(problem, status)

    def _parse(self, shape: type[T], content: bytes) -> T:
        try:
            parsed: T = _adapter(shape).validate_json(content)  # type: ignore[arg-type]
        except ValidationError:
            raise ForgeError(
                f"{self.url} didn't answer as that forge does. Check the project's forge.kind and .api_url."
            ) from None
        return parsed


@cache
def _adapter(shape: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


async def _download(response: httpx2.Response, limit: int) -> bytes:
    kept, total = bytearray(), 0
    async for chunk in response.aiter_bytes():
        if (total := total + len(chunk)) > limit:
            raise ForgeError(
                f"The forge's answer is past the limit of {limit:,} bytes. Read it on the forge."
            )
        kept += chunk
        del kept[:-LARGEST_ANSWER]
    return bytes(kept)


def _complaint(content: bytes) -> str:
    try:
        answer = _ANY_OBJECT.validate_json(content)
    except ValidationError:
        answer = {}
    reasons = (_reason(answer.get(key)) for key in ("message", "error", "error_description", "errors"))
    return (
        " ".join("; ".join(filter(None, reasons)).split())[:LONGEST_COMPLAINT].rstrip(".")
        or "no reason given"
    )


def _reason(said: object) -> str:
    """GitHub lists objects with a field and a code or message. GitLab maps fields to lists."""
    match said:
        case list():
            return "; ".join(map(_reason, said))
        case {"code": code, **rest}:
            return f"{rest.get('field', '')} {rest.get('message', code)}"
        case dict():
            return "; ".join(f"{field} {_reason(problem)}" for field, problem in said.items())
    return str(said or "")
