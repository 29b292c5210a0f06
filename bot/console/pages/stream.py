"""What a session is writing and printing now, as the contents of the empty slots in its timeline."""

import asyncio
import hashlib
from dataclasses import dataclass, replace

from aiohttp import web

from bot.chat.present.verdicts import without_headlines
from bot.console import rendering
from bot.console.request import SignedInRequest
from core.agent.live import Glimpse, Printing
from storage.console import browsing
from storage.database import Transaction
from storage.work import runs, sessions, subagents
from storage.work.runs import RunStatus

MOST_SUBAGENTS = 4


@dataclass(frozen=True)
class Stream:
    draft_slot: int
    draft: str
    calls: list[Printing]
    others: list[Printing]
    """Checks, setup and sub-agents' commands, which have no call in this timeline."""


def draft_slot(tx: Transaction, session_id: str) -> int:
    """Each reply has a slot of its own, so the update that brings the reply also takes its draft away."""
    return browsing.latest_seq(tx, session_id, ("model_replied", "run_opened"))


async def show(request: SignedInRequest) -> web.Response:
    """Answers at once: a browser has only six connections for all its tabs."""
    session_id, working = await request.read(lambda tx: _working(tx, request))
    glimpses = await asyncio.gather(*map(request.services.live.look, working))
    seen = {each: glimpse for each, glimpse in zip(working, glimpses, strict=True) if glimpse}
    stream = await request.read(lambda tx: _still_true(tx, session_id, seen, request.actor.id))
    version = hashlib.sha256(repr(stream).encode()).hexdigest()[:16]
    if version == request.field("version"):
        return web.Response(status=204)
    html = await asyncio.to_thread(_render, stream)
    return web.json_response({"version": version, "html": html})


def _working(tx: Transaction, request: SignedInRequest) -> tuple[str, list[str]]:
    session = request.session(tx)
    active = [runs.active(tx, session.id), *subagents.working(tx, session.id)]
    running = [run.session_id for run in active if run and run.status == RunStatus.RUNNING]
    return session.id, running[: 1 + MOST_SUBAGENTS]


def _still_true(tx: Transaction, session_id: str, seen: dict[str, Glimpse], viewer: str) -> Stream:
    slot, draft, calls, others = draft_slot(tx, session_id), "", list[Printing](), list[Printing]()
    for each, glimpse in seen.items():
        # Its worker may have been replaced, as when words were erased.
        if not (session := sessions.find(tx, each)) or session.epoch != glimpse.epoch:
            continue
        printing = [command for command in glimpse.commands if command.text.strip()]
        if each == session_id:
            draft = (
                glimpse.draft.strip() if glimpse.seq >= slot and glimpse.private_to in (None, viewer) else ""
            )
            calls += [command for command in printing if command.call_id]
            others += [command for command in printing if not command.call_id]
        else:
            others += [it.model_copy(update={"title": f"{session.title}: {it.title}"}) for it in printing]
    return Stream(slot, draft, calls, others)


def _render(stream: Stream) -> str:
    # No check has run on what a draft speaks of.
    return rendering.render("stream.html", {"stream": replace(stream, draft=without_headlines(stream.draft))})
