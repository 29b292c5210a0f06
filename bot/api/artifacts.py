"""`GET /a/{token}`: a published artifact, streamed from whichever store has it."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

import structlog
from aiohttp import web

from core.artifacts import media
from core.artifacts.packing import FRONT_PAGE
from core.artifacts.service import Artifacts
from storage.errors import StorageError
from storage.files import artifacts as rows
from storage.files.artifacts import Artifact
from storage.files.blobs import MissingBlob, Reading

GONE = "This link has expired or been revoked. Ask in its thread for a new one."
ROUTE = "/a/{token:[A-Za-z0-9_-]+}"
_HEADERS = {
    "Accept-Ranges": "bytes",
    # A sandboxed page has no origin, so even its own fonts, modules and data count as foreign.
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}

logger = structlog.get_logger()


@dataclass(frozen=True)
class ArtifactRoutes:
    artifacts: Artifacts

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.get(ROUTE, self._whole), web.get(ROUTE + "/{page:.*}", self._page)]

    async def _whole(self, request: web.Request) -> web.StreamResponse:
        artifact = await self._live(request)
        if artifact.is_site and "download" not in request.query:
            raise web.HTTPFound(f"{artifact.token}/")
        return await self._send(request, artifact, artifact.name, range(artifact.size))

    async def _page(self, request: web.Request) -> web.StreamResponse:
        artifact, path = await self._live(request), request.match_info["page"]
        pages = await self.artifacts.database.read(lambda tx: rows.pages(tx, artifact.id))
        if f"{path}/{FRONT_PAGE}" in pages:
            raise web.HTTPFound(f"./{request.rel_url.raw_name}/")
        path = path if path in pages else path + FRONT_PAGE
        if path not in pages:
            raise web.HTTPNotFound(text="There is no such page here.")
        return await self._send(request, artifact, path.rpartition("/")[2], pages[path])

    async def _live(self, request: web.Request) -> Artifact:
        token = request.match_info["token"]
        artifact, now = await self.artifacts.database.read(lambda tx: (rows.by_token(tx, token), tx.now))
        if not artifact:
            raise web.HTTPNotFound(text="There is no such link. Check that all of it was copied.")
        if artifact.token != token or not artifact.is_kept(now):
            raise web.HTTPGone(text=GONE)
        return artifact

    async def _send(
        self, request: web.Request, artifact: Artifact, name: str, whole: range
    ) -> web.StreamResponse:
        response, span = web.StreamResponse(headers=_headers(artifact, name)), whole
        if wanted := _wanted(request, len(whole), response.headers["ETag"]):
            span = whole[wanted.start : wanted.stop]
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{len(whole)}"
        response.content_length = len(span)
        if span and request.method != "HEAD":
            async with AsyncExitStack() as stack:
                await stream_blob(request, response, await self._open(stack, artifact, span))
        return response

    async def _open(self, stack: AsyncExitStack, artifact: Artifact, span: range) -> Reading:
        try:
            return await stack.enter_async_context(self.artifacts.blobs.open(artifact.id, span))
        except MissingBlob:
            raise web.HTTPGone(text=GONE) from None
        except StorageError as error:
            logger.warning(str(error))
            raise web.HTTPServiceUnavailable(text="The file can't be fetched now. Try again later.") from None


async def stream_blob(request: web.Request, response: web.StreamResponse, reading: Reading) -> None:
    try:
        await response.prepare(request)
        async for chunk in reading.chunks():
            await response.write(chunk)
    except (OSError, StorageError) as error:
        logger.info("A download was cut off", cause=str(error))
        # The headers are out, so closing early is the only way left to say that it is incomplete.
        response.force_close()


def _headers(artifact: Artifact, name: str) -> dict[str, str]:
    kind = media.media_type(name)
    headers = _HEADERS | {
        "Content-Type": kind,
        "Content-Disposition": media.disposition(name, sandboxed=True),
        "ETag": f'"{artifact.sha256}"',
    }
    # Browsers' PDF viewers refuse a sandbox, and run nothing on our origin anyway.
    if kind != "application/pdf":
        # Without allow-same-origin, a page's scripts get none of the service's cookies or storage.
        # A tab that it opens inherits this sandbox.
        headers["Content-Security-Policy"] = (
            "sandbox allow-scripts allow-downloads allow-popups; "
            f"connect-src {artifact.link} data: blob:; form-action 'none'; frame-ancestors 'none'"
        )
    return headers


def _wanted(request: web.Request, size: int, tag: str) -> range | None:
    """None for the whole. A Range that isn't one plain span is ignored, as HTTP allows."""
    if "Range" not in request.headers or request.headers.get("If-Range", tag) != tag:
        return None
    try:
        wanted = range(size)[request.http_range]
    except ValueError:
        return None
    if not wanted:
        raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{size}"})
    return wanted
