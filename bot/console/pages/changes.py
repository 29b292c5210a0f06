"""What the checks made of a session's change."""

import asyncio

from aiohttp import web

from bot.chat.message import Message
from bot.chat.present.results import round_of_checks
from bot.chat.present.setups import in_use
from bot.console import paging
from bot.console.pages.session import thread_context, with_usable_buttons
from bot.console.pages.sessions import SessionStatus, state_of
from bot.console.request import SignedInRequest
from core.sessions.events import ChecksFinished
from core.sessions.log import Entry, entry_of
from core.sessions.verdicts import Report
from core.sessions.visibility import Unseen
from storage.console import browsing
from storage.database import Transaction
from storage.projects import checks, setups

MOST_ROUNDS = 50


async def reports(request: SignedInRequest) -> web.Response:
    def read(tx: Transaction) -> tuple[SessionStatus, list[Message], Message | None]:
        state, rounds = _rounds(tx, request)
        context = thread_context(tx, request, state.session)
        shown = [
            with_usable_buttons(
                round_of_checks(report, entry, context.review_of(report), context), request, context
            )
            for entry, report in rounds
        ]
        setup = setups.find(tx, state.session.project)
        return state, shown, in_use(setup) if setup else None

    state, rounds, setup = await request.browse(read)
    html = await request.renderer(f"/sessions/{state.session.id}", rounds)
    return await request.page("checks.html", state=state, rounds=rounds, setup=setup, html=html)


async def check_log(request: SignedInRequest) -> web.Response:
    log_id = request.http.match_info["log"]

    def find(tx: Transaction) -> tuple[SessionStatus, checks.StoredLog]:
        state, rounds = _rounds(tx, request)
        # Sessions share results, so a log is this one's to show if one of its reports names it.
        is_named = any(check.log_id == log_id for _, report in rounds for check in report.checks)
        if not (stored := is_named and checks.log(tx, state.session.project, log_id)):
            raise Unseen("That log is no longer kept. The next round of checks will have a new one.")
        return state, stored

    state, stored = await request.browse(find)
    page = await asyncio.to_thread(paging.of_text, stored.log, request.number("page", 1))
    return await request.page(
        "text.html", state=state, tab="checks", heading=f"Log of {stored.name}", page=page
    )


def _rounds(tx: Transaction, request: SignedInRequest) -> tuple[SessionStatus, list[tuple[Entry, Report]]]:
    session = request.session(tx)
    rows = browsing.latest_events(tx, session.id, "checks_finished", MOST_ROUNDS)
    rounds = [
        (each, each.event.report) for each in map(entry_of, rows) if isinstance(each.event, ChecksFinished)
    ]
    return state_of(tx, session), rounds
