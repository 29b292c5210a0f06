"""A session's diff, and what the checks made of it."""

import asyncio
from dataclasses import dataclass
from itertools import groupby

from aiohttp import web

from bot.console import diffs, paging
from bot.console.states import State, state_of
from bot.console.visit import Visit
from core.environment.drafts import as_toml
from core.sessions.events import ChecksFinished
from core.sessions.verbs.changed_tests import reviews
from core.sessions.verdicts import Report
from core.sessions.visibility import Unseen
from storage.console import browsing
from storage.database import Transaction
from storage.projects import checks, setups

MOST_ROUNDS = 50
MOST_INDEXED_FILES = 300


@dataclass(frozen=True)
class Round:
    at: float
    report: Report


async def diff(visit: Visit) -> web.Response:
    state = await visit.read(lambda tx: state_of(tx, visit.session(tx)))
    lines = await asyncio.to_thread(diffs.parse, await visit.verbs.changes.diff(state.session))
    page = paging.of_lines(lines, visit.number("page", 1))
    files = [(line.file, at // paging.PAGE_LINES + 1) for at, line in enumerate(lines) if line.kind == "file"]
    shown = [(file, list(own)) for file, own in groupby(page.items, lambda line: line.file)]
    return await visit.page(
        "changes.html", state=state, page=page, files=files, shown=shown, most_indexed=MOST_INDEXED_FILES
    )


async def reports(visit: Visit) -> web.Response:
    state, rounds = await visit.read(lambda tx: _rounds(tx, visit))
    setup = await visit.read(lambda tx: setups.find(tx, state.session.project))
    toml = as_toml(setup.draft) if setup else ""
    asked = await visit.read(lambda tx: reviews(tx, state.session.id))
    return await visit.page(
        "checks.html", state=state, rounds=rounds, reviews=asked, setup=setup, setup_toml=toml
    )


async def check_log(visit: Visit) -> web.Response:
    log_id = visit.request.match_info["log"]

    def find(tx: Transaction) -> tuple[State, checks.StoredLog]:
        state, rounds = _rounds(tx, visit)
        # Sessions share results, so a log is this one's to show if one of its reports names it.
        is_named = any(check.log_id == log_id for each in rounds for check in each.report.checks)
        if not (stored := is_named and checks.log(tx, state.session.project, log_id)):
            raise Unseen("That log is no longer kept. The next round of checks will have a new one.")
        return state, stored

    state, stored = await visit.read(find)
    page = await asyncio.to_thread(paging.of_text, stored.log, visit.number("page", 1))
    return await visit.page(
        "text.html", state=state, tab="checks", heading=f"Log of {stored.name}", page=page
    )


def _rounds(tx: Transaction, visit: Visit) -> tuple[State, list[Round]]:
    session = visit.session(tx)
    rows = browsing.latest_events(tx, session.id, "checks_finished", MOST_ROUNDS)
    rounds = [Round(row.at, ChecksFinished.model_validate_json(row.data).report) for row in rows]
    return state_of(tx, session), rounds
