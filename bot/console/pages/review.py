"""What stands beside a diff: its verdict, the buttons that act on it, and the reader's own comments."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from bot.chat.message import Abridged, Button, Buttons, Message, Part, notice
from bot.chat.present.changed_tests import comparisons, review_parts
from bot.chat.present.presenter import ThreadContext
from bot.chat.present.results import pull_request_button, redo_button, undo_button
from bot.chat.present.verdicts import tone_of, verdict_parts
from bot.console.pages.session import thread_context, with_usable_buttons
from bot.console.pages.sessions import SessionStatus, state_of
from bot.console.request import SignedInRequest
from core.errors import Refused
from core.sessions import companions
from core.sessions.changes import Compared
from core.sessions.events import Destination, Forked, Outcome, RunEnded
from core.sessions.history import History
from core.sessions.lineage import lineage_of
from core.sessions.run_verdicts import what_to_push
from core.sessions.standing import verdict_on
from core.sessions.undoing import standing_undos
from core.sessions.verbs import reviews
from core.sessions.verdicts import Report
from core.sessions.visibility import Unseen
from storage.console import draft_comments
from storage.database import Transaction
from storage.work.runs import RunStatus

MOST_PLACES_LISTED = 10
_PLACE = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")


@dataclass(frozen=True)
class Panel:
    compared: Compared
    version: int
    is_outdated: bool
    """The page was meant to show the latest files, and they have changed since."""
    verdict: Message | None
    not_run: list[tuple[str, range]]
    """The first few places."""
    more_not_run: int
    unmarked: int
    """Of those further lines, the ones whose places weren't kept."""
    buttons: Message | None
    refusal: str
    """Why the latest run did nothing, if it was a button's or a subcommand's."""
    pushed_to: Destination | None
    may_comment: bool
    comments: list[reviews.Placed]

    @property
    def shown(self) -> dict[str, str]:
        """The fields by which a later request names these very snapshots."""
        return {"run": self.compared.run_id or "", "at": str(self.compared.seq)}


async def beside_diff(
    request: SignedInRequest, state: SessionStatus, compared: Compared | None
) -> dict[str, Any]:
    if not compared:
        return {"panel": None}
    session, history = state.session, compared.history
    report = await asyncio.to_thread(verdict_on, history, compared.new)
    may_act = reviews.may_comment(request.verbs.governance, session, request.actor)

    def read(tx: Transaction) -> tuple[Message | None, Message | None, list[draft_comments.DraftComment]]:
        context = thread_context(tx, request, session)
        # Only on the files that the page shows, and not while those may still change.
        is_open = compared.is_latest and not state.is_active
        judged = _verdict(report, history, context, is_open) if report else None
        verdict = judged and with_usable_buttons(judged, request, context)
        buttons = list(_buttons(history, state, report)) if is_open and may_act else []
        own = draft_comments.of_author(tx, session.id, request.actor.id)
        return verdict, Message([Buttons(buttons)]) if buttons else None, own

    verdict, buttons, own = await request.browse(read)
    not_run = _not_run(report)
    all_not_run = report.shown.lines_not_run.count if report and report.shown.lines_not_run else 0
    panel = Panel(
        compared=compared,
        version=session.last_seq,
        is_outdated=not compared.is_latest and not compared.run_id,
        verdict=verdict,
        not_run=not_run[:MOST_PLACES_LISTED],
        more_not_run=all_not_run - sum(len(lines) for _, lines in not_run[:MOST_PLACES_LISTED]),
        unmarked=all_not_run - sum(len(lines) for _, lines in not_run),
        buttons=buttons,
        refusal=_refusal(history),
        pushed_to=(await asyncio.to_thread(lineage_of, history)).destination,
        may_comment=may_act,
        comments=await reviews.placed(compared, own),
    )
    html = await request.renderer(f"/sessions/{session.id}/changes", [verdict] if verdict else [])
    return {"panel": panel, "panel_html": html}


def lines_not_run(compared: Compared) -> dict[str, set[int]]:
    by_file: dict[str, set[int]] = {}
    for path, lines in _not_run(verdict_on(compared.history, compared.new)):
        by_file.setdefault(path, set()).update(lines)
    return by_file


async def refresh(request: SignedInRequest) -> web.Response:
    """The panel again, for the snapshots that an open page shows, unless nothing has happened."""
    state = await request.read(lambda tx: state_of(tx, request.session(tx)))
    if str(state.session.last_seq) == request.field("version"):
        return web.Response(status=204)
    shown = await beside_diff(request, state, await _compared(request))
    return await request.page("review_refresh.html", state=state, **shown)


async def add_comment(request: SignedInRequest) -> web.Response:
    compared = await _compared(request)
    first = request.number("first", 0)
    last = request.number("last", 0) if request.field("last") else first
    if (request.field("first") or request.field("last")) and not (first and last):
        raise Refused("Give the number of the line that the comment is about, or none for the whole file.")
    first, last = sorted([first, last])
    # A name may begin or end with a space.
    path = request.form.get("file", [""])[0].replace("\r\n", "\n")
    wanted = reviews.Wanted(
        path, "old" if request.field("side") == "old" else "new", first, last, request.field("text")
    )
    quoted, conversation = await reviews.drafted(compared, wanted), request.verbs.conversation
    await request.write(
        lambda tx: reviews.add(tx, conversation, compared.session.id, request.actor, wanted, quoted)
    )
    return _back(request)


async def change_comment(request: SignedInRequest) -> web.Response:
    comment_id, actor = request.field("comment"), request.actor

    def write(tx: Transaction) -> None:
        session_id = request.session(tx).id
        if request.field("remove"):
            draft_comments.remove(tx, session_id, actor.id, [comment_id])
        else:
            reviews.reword(
                tx, request.verbs.conversation, session_id, actor, comment_id, request.field("text")
            )

    await request.write(write)
    return _back(request)


async def send(request: SignedInRequest) -> web.Response:
    session, actor = await request.read(request.session), request.actor
    own = await request.read(lambda tx: draft_comments.of_author(tx, session.id, actor.id))
    # Against the files as they are now, whichever the page showed.
    latest = await request.verbs.changes.compared(session) if own else None
    places = {each.comment.id: each.lines for each in await reviews.placed(latest, own)} if latest else {}
    conversation, summary = request.verbs.conversation, request.field("text")
    word = await request.write(lambda tx: reviews.send(tx, conversation, session.id, actor, summary, places))
    return await request.answer(f"/sessions/{session.root_id}", notice(word) if word else None)


async def _compared(request: SignedInRequest) -> Compared:
    session, seq = await request.read(request.session), request.number("at", 0)
    if not (
        compared := await request.verbs.changes.compared(session, request.field("run") or None, seq or None)
    ):
        raise Unseen("This session has no such change.")
    return compared


def _back(request: SignedInRequest) -> web.Response:
    query = urlencode({"run": run}) if (run := request.field("run")) else ""
    return request.go_to(f"/sessions/{request.http.match_info['session']}/changes{'?' * bool(query)}{query}")


def _verdict(report: Report, history: History, context: ThreadContext, is_open: bool) -> Message:
    """As short as in a chat, for a narrow column. The Checks page has all of it."""
    session_id = context.session.id
    judged = (each for each in reversed(history.entries) if isinstance(each.event, RunEnded))
    run_id = next((str(each.run_id) for each in judged if getattr(each.event, "checks", None) is report), "")
    changed: list[Part] = [comparisons(report.changed_tests, session_id)] if report.changed_tests else []
    if is_open and run_id and (review := context.review_of(report)):
        changed = review_parts(review, session_id, run_id, context.is_group)
    parts: list[Part] = []
    for part in verdict_parts(report, session_id, run_id, changed):
        if isinstance(part, Buttons) and not (is_open and run_id):
            part = replace(part, buttons=[each for each in part.buttons if each.page])
        parts += part.short if isinstance(part, Abridged) else [part]
    return Message(parts, tone=tone_of(report.verdict))


def _buttons(history: History, state: SessionStatus, report: Report | None) -> Iterator[Button]:
    """Each names the change by its key, so a press that comes after another change is refused."""
    if not (state.run and history.change):
        return
    value = f"{state.run.id} {history.change.key}"
    is_inherited = any(each.checks and each.tree == history.snapshot for each in history.all(Forked))
    if (companions.has_change(history) or is_inherited) and (offer := what_to_push(history)):
        yield pull_request_button(offer, value, awaits_acceptance=bool(report and report.changed_tests))
    if history.undoable:
        yield undo_button(value)
    if undos := standing_undos(history):
        yield redo_button(f"{next(reversed(undos))} {history.change.key}")


def _refusal(history: History) -> str:
    ended = history.latest(RunEnded)
    if not (ended and ended.was_order and history.step):
        return ""
    is_refused = any(each.outcome is not Outcome.OK for each in history.step.finished.values())
    return ended.text if is_refused or ended.status is RunStatus.FAILED else ""


def _not_run(report: Report | None) -> list[tuple[str, range]]:
    places = report.shown.lines_not_run.first if report and report.shown.lines_not_run else ()
    found = filter(None, map(_PLACE.fullmatch, places))
    return [(each[1], range(int(each[2]), int(each[3] or each[2]) + 1)) for each in found]
