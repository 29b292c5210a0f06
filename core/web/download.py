"""One bounded GET, to the very address that the gate checked, or through the proxy that it chose."""

from dataclasses import dataclass

import httpx2

from core.config.hosts import WEB_PORTS, Endpoint
from core.errors import ThreadsmithError
from core.network.clients import Transport
from core.network.proxies import UpstreamProxy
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


class _Routed(Transport):
    """Goes the way that the gate chose."""

    def __init__(self, proxy: UpstreamProxy | None) -> None:
        super().__init__()
        self._proxy = proxy

    def proxy_for(self, request: httpx2.Request) -> UpstreamProxy | None:
        return self._proxy


async def download(gate: Gate, url: httpx2.URL, endpoint: Endpoint) -> HttpResponse:
    """Raises Barred. Follows no redirect."""
    route, cause = await gate.route(endpoint, tunnel=url.scheme == "https"), ""
    proxy = route if isinstance(route, UpstreamProxy) else None
    places = [url.copy_with(host=str(each)) for each in route] if isinstance(route, list) else [url]
    headers = {**HEADERS, "Accept": _ACCEPT, "Host": url.netloc.decode()}
    timeout, named = httpx2.Timeout(None, connect=CONNECT_SECONDS), {"sni_hostname": endpoint.name}
    async with httpx2.AsyncClient(transport=_Routed(proxy), timeout=timeout) as http:
        for place in places:
            try:
                async with http.stream("GET", place, headers=headers, extensions=named) as response:
                    return await read_answer(response)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = str(error) or type(error).__name__
                if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                    break
    raise WebError(f"{endpoint} can't be read: {cause.rstrip('.')}.")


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
