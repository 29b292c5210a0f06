"""Stored files: lists, a view of each, downloads, and their links."""

import asyncio

from aiohttp import web

from bot.api.artifacts import stream_blob
from bot.console import paging
from bot.console.guard import HEADERS
from bot.console.states import State, state_of
from bot.console.visit import Visit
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


async def listing(visit: Visit) -> web.Response:
    return await visit.page("artifacts.html", page=await visit.read(lambda tx: _page(tx, visit, None)))


async def of_session(visit: Visit) -> web.Response:
    state = await visit.read(lambda tx: state_of(tx, visit.session(tx)))
    page = await visit.read(lambda tx: _page(tx, visit, state.session.id))
    return await visit.page("session_artifacts.html", state=state, page=page)


async def show(visit: Visit) -> web.Response:
    artifact, state = await visit.read(lambda tx: _seen(tx, visit))
    is_text = media.media_type(artifact.name).startswith(("text/", "application/json"))
    page = None
    if is_text and artifact.size <= LARGEST_SHOWN:
        async with visit.site.artifacts.blobs.open(artifact.id) as reading:
            text = b"".join([chunk async for chunk in reading.chunks()]).decode("utf-8-sig", "replace")
        page = await asyncio.to_thread(paging.of_text, text, visit.number("page", 1))
    return await visit.page(
        "artifact.html", state=state, artifact=artifact, page=page, is_picture=media.is_picture(artifact.name)
    )


async def download(visit: Visit) -> web.StreamResponse:
    artifact, _ = await visit.read(lambda tx: _seen(tx, visit))
    manner = media.disposition(artifact.name, sandboxed=False).replace("inline", "attachment", 1)
    kind = media.media_type(artifact.name) if media.is_picture(artifact.name) else "application/octet-stream"
    response = web.StreamResponse(headers=HEADERS | {"Content-Type": kind, "Content-Disposition": manner})
    response.content_length = artifact.size
    if visit.request.method == "HEAD":
        return response
    async with visit.site.artifacts.blobs.open(artifact.id) as reading:
        await stream_blob(visit.request, response, reading)
    return response


async def act(visit: Visit) -> web.Response:
    verbs, actor = visit.verbs, visit.actor

    def work(tx: Transaction) -> str:
        artifact, state = _seen(tx, visit)
        match visit.field("do"):
            case "revoke":
                verbs.publications.revoke(tx, artifact.id, actor)
            case "relink":
                verbs.publications.relink(tx, artifact.id, actor)
            case "publish" if not state.session.parent_id:
                verbs.conversation.call_tool(tx, artifact.session_id, actor, "publish", {"path": artifact.id})
                return f"/sessions/{artifact.session_id}"
            case _:
                raise Refused("Press one of the artifact's buttons.")
        return f"/sessions/{artifact.session_id}/artifacts"

    return visit.go_to(await visit.write(work))


def _page(tx: Transaction, visit: Visit, session_id: str | None) -> paging.Page[tuple[Artifact, Session]]:
    number = visit.number("page", 1)
    kept = browsing.kept_artifacts(tx, visit.sight, session_id, *paging.span(number))
    return paging.of_rows([(each, sessions.get(tx, each.session_id)) for each in kept], number)


def _seen(tx: Transaction, visit: Visit) -> tuple[Artifact, State]:
    artifact = artifacts.find(tx, visit.request.match_info["artifact"])
    session = seen_session(tx, visit.sight, artifact.session_id if artifact else "")
    if not (artifact and artifact.is_kept(tx.now)):
        raise Unseen("That artifact has expired or been deleted.")
    return artifact, state_of(tx, session)
