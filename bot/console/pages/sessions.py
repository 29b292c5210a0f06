"""The list of sessions, with search, and where each stands in a word."""

from dataclasses import dataclass
from functools import partial

from aiohttp import web

from bot.console import paging
from bot.console.pages import search
from bot.console.request import SignedInRequest
from bot.console.waiting import NEED_LABELS
from core.cluster import reloads
from core.config.projects import Mode
from core.search import indexer, queries
from core.sessions import requesters
from core.sessions.needs import parse_need
from core.sessions.standing import at_rest
from storage.console import browsing, session_list
from storage.database import Transaction
from storage.work import runs
from storage.work.runs import Run, RunStatus
from storage.work.sessions import Session


@dataclass(frozen=True)
class SessionStatus:
    session: Session
    run: Run | None
    """The latest."""
    label: str
    tone: str

    @property
    def is_active(self) -> bool:
        return bool(self.run and self.run.ended_at is None)

    @property
    def asker(self) -> str:
        return requesters.starter(self.run).name if self.run else ""


def state_of(tx: Transaction, session: Session) -> SessionStatus:
    run = runs.latest(tx, session.id)
    return SessionStatus(session, run, *(_in_a_word(tx, session, run) if run else ("New", "")))


def _in_a_word(tx: Transaction, session: Session, run: Run) -> tuple[str, str]:
    if run.ended_at is None:
        if pending := browsing.pending_waits(tx, run.session_id):
            return NEED_LABELS[type(parse_need(pending[0].need))], "warn"
        if run.held_until:
            return "Waiting for the model", ""
        return ("Queued", "") if run.status == RunStatus.QUEUED else ("Working", "busy")
    state = at_rest(tx, session, run)
    return state.words, "bad" if run.status == RunStatus.FAILED else state.tone


async def listing(request: SignedInRequest) -> web.Response:
    typed, number = queries.parse(request.field("q")), request.number("page", 1)
    wanted = session_list.Wanted(typed.query, request.field("project"), request.field("show"))
    is_behind = bool(typed.query.wanted) and await indexer.catch_up_for_page(request.services.database)

    def read(tx: Transaction) -> list[SessionStatus]:
        if request.field("q") and not typed.query.wanted:
            return []
        found = session_list.find(tx, request.visibility, wanted, *paging.span(number))
        return [state_of(tx, each) for each in found]

    page = paging.of_rows(await request.read(read), number)
    results = await search.results(request, typed, [each.session for each in page.items], is_behind=is_behind)
    troubles = partial(reloads.troubles, has_nodes=request.services.database.is_shared)
    config_troubles = await request.read(troubles) if request.actor.admin else []
    return await request.page(
        "sessions.html",
        config_troubles=config_troubles,
        page=page,
        wanted=wanted,
        modes=list(Mode),
        results=results,
    )
