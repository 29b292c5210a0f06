"""One bounded GET, to the very address that the gate checked."""

import asyncio
import ssl
from dataclasses import dataclass
from functools import cache

import httpx2

from core.config.hosts import WEB_PORTS, Endpoint
from core.errors import ThreadsmithError
from core.sandbox.proxy.gate import CONNECT_SECONDS, Gate

LARGEST_PAGE = 2_000_000
LONGEST_URL = 2000
# A compressed answer could be far larger than what was counted.
HEADERS = {"User-Agent": "threadsmith", "Accept-Encoding": "identity"}
_ACCEPT = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5"


class WebError(ThreadsmithError):
    """A page or a search can't be had."""


@dataclass(frozen=True)
class HttpResponse:
    status: int
    location: str | None
    media_type: str
    charset: str
    content: bytes
    is_whole: bool


def parse_url(text: str, base: httpx2.URL | None = None) -> tuple[httpx2.URL, Endpoint]:
    if len(text) > LONGEST_URL:
        raise WebError(f"The URL is longer than {LONGEST_URL:,} characters.")
    try:
        url = base.join(text.strip()) if base else httpx2.URL(text.strip())
        if url.scheme in WEB_PORTS and not url.userinfo:
            return url, Endpoint.parse(url.netloc.decode(), WEB_PORTS[url.scheme])
    except (httpx2.InvalidURL, ValueError):
        pass
    raise WebError("Only a full http:// or https:// URL with no user name in it can be fetched.")


async def download(gate: Gate, url: httpx2.URL, endpoint: Endpoint) -> HttpResponse:
    """Raises Barred. Follows no redirect."""
    addresses, cause = await gate.addresses(endpoint), ""
    headers = {**HEADERS, "Accept": _ACCEPT, "Host": url.netloc.decode()}
    timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
    async with httpx2.AsyncClient(verify=await trusted(), trust_env=False, timeout=timeout) as http:
        for address in addresses:
            pinned, named = url.copy_with(host=str(address)), {"sni_hostname": endpoint.name}
            try:
                async with http.stream("GET", pinned, headers=headers, extensions=named) as response:
                    return await read_answer(response)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = str(error) or type(error).__name__
                if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                    break
    raise WebError(f"{endpoint} can't be read: {cause.rstrip('.')}.")


async def trusted() -> ssl.SSLContext:
    return await asyncio.to_thread(_trusted)


@cache
def _trusted() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def read_answer(response: httpx2.Response) -> HttpResponse:
    content, headers = bytearray(), response.headers
    if not response.has_redirect_location:
        if headers.get("Content-Encoding", "identity").lower() != "identity":
            raise WebError("The server compresses its answer although it was asked not to. Try curl.")
        async for chunk in response.aiter_raw():
            content += chunk
            if len(content) > LARGEST_PAGE:
                break
    return HttpResponse(
        status=response.status_code,
        location=headers["Location"] if response.has_redirect_location else None,
        media_type=headers.get("Content-Type", "text/plain").partition(";")[0].strip().lower(),
        charset=response.charset_encoding or "utf-8-sig",
        content=bytes(content[:LARGEST_PAGE]),
        is_whole=len(content) <= LARGEST_PAGE,
    )
