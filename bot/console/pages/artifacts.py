"""Stored files: lists, a view of each, downloads, and their links."""

import asyncio
import time

from aiohttp import web

from bot.api.artifacts import stream_blob
from bot.console import paging
from bot.console.guard import HEADERS
from bot.console.pages.sessions import SessionStatus, state_of
from bot.console.request import SignedInRequest
from core.artifacts import media
from core.errors import Refused
from core.sessions.visibility import Unseen, seen_session
from storage.console import browsing
from storage.database import Transaction
from storage.files import artifacts
from storage.files.artifacts import Artifact
from storage.work import sessions
from storage.work.sessions import Session

LARGEST_SHOWN = 5_000_000


async def listing(request: SignedInRequest) -> web.Response:
    page = await request.read(lambda tx: _page(tx, request, None))
    return await request.page("artifacts.html", page=page, now=time.time())


async def of_session(request: SignedInRequest) -> web.Response:
    state = await request.read(lambda tx: state_of(tx, request.session(tx)))
    page = await request.read(lambda tx: _page(tx, request, state.session.id))
    return await request.page("session_artifacts.html", state=state, page=page, now=time.time())


async def show(request: SignedInRequest) -> web.Response:
    artifact, state = await request.read(lambda tx: _seen(tx, request))
    is_text = media.media_type(artifact.name).startswith(("text/", "application/json"))
    page = None
    if is_text and artifact.size <= LARGEST_SHOWN:
        async with request.services.artifacts.blobs.open(artifact.id) as reading:
            text = b"".join([chunk async for chunk in reading.chunks()]).decode("utf-8-sig", "replace")
        page = await asyncio.to_thread(paging.of_text, text, request.number("page", 1))
    return await request.page(
        "artifact.html",
        state=state,
        artifact=artifact,
        page=page,
        is_picture=media.is_picture(artifact.name),
        now=time.time(),
    )


async def download(request: SignedInRequest) -> web.StreamResponse:
    artifact, _ = await request.read(lambda tx: _seen(tx, request))
    if why := await request.verbs.publications.why_withheld(artifact):
        raise Refused(why)
    manner = media.disposition(artifact.name, sandboxed=False).replace("inline", "attachment", 1)
    kind = media.media_type(artifact.name) if media.is_picture(artifact.name) else "application/octet-stream"
    response = web.StreamResponse(headers=HEADERS | {"Content-Type": kind, "Content-Disposition": manner})
    response.content_length = artifact.size
    if request.http.method == "HEAD":
        return response
    async with request.services.artifacts.blobs.open(artifact.id) as reading:
        await stream_blob(request.http, response, reading)
    return response


def _page(
    tx: Transaction, request: SignedInRequest, session_id: str | None
) -> paging.Paged[tuple[Artifact, Session]]:
    number = request.number("page", 1)
    kept = browsing.kept_artifacts(tx, request.visibility, session_id, *paging.span(number))
    return paging.of_rows([(each, sessions.get(tx, each.session_id)) for each in kept], number)


def _seen(tx: Transaction, request: SignedInRequest) -> tuple[Artifact, SessionStatus]:
    artifact = artifacts.find(tx, request.http.match_info["artifact"])
    session = seen_session(tx, request.visibility, artifact.session_id if artifact else "")
    if not (artifact and artifact.is_kept(tx.now)):
        raise Unseen("That artifact has expired or been deleted.")
    return artifact, state_of(tx, session)
