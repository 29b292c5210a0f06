"""One session: its timeline, what it waits for, and each call's whole output."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from bot.console import paging, timeline
from bot.console.pages.decisions import Card, cards_of, grants_of
from bot.console.states import State, state_of
from bot.console.visit import Visit
from core.git.change import Change
from core.policy.grants import Grant
from core.sessions.events import Merged, Offer, Pushed, RunEnded, SnapshotTaken, Todo, TodosChanged
from core.sessions.verbs.changed_tests import ChangedTestsReview, reviews
from core.sessions.visibility import Unseen
from storage.console import browsing
from storage.database import Transaction

PAGE_EVENTS = 200


@dataclass(frozen=True)
class Saved:
    """The thread's change, as it was last saved."""

    key: str
    change: Change | None
    """None where an earlier release saved it."""
    pushed_at: int
    """The event of the last push, or 0."""

    def push_button(self, ended: RunEnded, seq: int) -> str | None:
        """Its label, while this result's offer stands."""
        offer = ended.offer
        if "offer" not in ended.model_fields_set:
            # An earlier release stored no offers.
            offer = Offer(key=self.key, is_update=bool(self.pushed_at))
        stands = offer and offer.key == self.key and self.pushed_at < seq
        return (
            ("Update pull request" if offer.is_update else "Open pull request") if offer and stands else None
        )


@dataclass(frozen=True)
class View:
    state: State
    version: int
    seqs: range
    items: list[timeline.Item]
    cards: list[Card]
    children: list[State]
    todos: tuple[Todo, ...]
    grants: dict[int, Grant]
    saved: Saved
    usd: float
    reviews: dict[str, ChangedTestsReview]

    @property
    def is_latest(self) -> bool:
        return self.seqs.stop > self.state.session.last_seq

    @property
    def open_result(self) -> int | None:
        """The one result that has buttons: a plan that nothing has followed, or else the latest change."""
        if (
            not (self.is_latest and (run := self.state.run))
            or self.state.is_active
            or self.state.session.parent_id
        ):
            return None
        for item in reversed(self.items):
            ended = item.entry.event
            if isinstance(ended, RunEnded) and (
                item.entry.run_id == run.id if ended.is_plan else ended.changes or ended.offer
            ):
                return item.entry.seq
        return None


async def show(visit: Visit) -> web.Response:
    view = await visit.read(lambda tx: _view(tx, visit))
    return await visit.page("session.html", view=view, state=view.state, page_events=PAGE_EVENTS)


async def live(visit: Visit) -> web.Response:
    """The same page, unless nothing has happened. The script takes from it what has changed."""
    version = await visit.read(lambda tx: browsing.version(tx, visit.session(tx).id))
    return web.Response(status=204) if str(version) == visit.field("version") else await show(visit)


async def output(visit: Visit) -> web.Response:
    seq = int(visit.request.match_info["seq"])

    def find(tx: Transaction) -> tuple[State, timeline.Call]:
        session = visit.session(tx)
        entries = timeline.entries_of(browsing.events_between(tx, session.id, seq - PAGE_EVENTS, seq))
        for call in timeline.calls_in(entries).values():
            if call.finished and call.output_seq == seq:
                return state_of(tx, session), call
        raise Unseen("This session has no such tool call.")

    state, call = await visit.read(find)
    parts = call.arguments | {"output": call.finished.text if call.finished else ""}
    whole = "\n\n".join(f"── {name} ──\n{text}" for name, text in parts.items())
    page = await asyncio.to_thread(paging.of_text, whole, visit.number("page", 1))
    return await visit.page("text.html", state=state, tab="", heading=f"A call of {call.tool}", page=page)


def _view(tx: Transaction, visit: Visit) -> View:
    session = visit.session(tx)
    stop = min(visit.number("before", session.last_seq + 1), session.last_seq + 1)
    seqs = range(max(1, stop - PAGE_EVENTS), stop)
    margin = timeline.MARGIN_EVENTS
    rows = browsing.events_between(tx, session.id, seqs.start - margin, stop + margin)
    todos = browsing.latest_events(tx, session.id, "todos_changed", 1)
    items = timeline.items_of(timeline.entries_of(rows), seqs)
    return View(
        state=state_of(tx, session),
        version=browsing.version(tx, session.id),
        seqs=seqs,
        items=items,
        cards=cards_of(tx, visit, session),
        children=[state_of(tx, child) for child in browsing.children(tx, session.id)],
        todos=TodosChanged.model_validate_json(todos[0].data).items if todos else (),
        grants=grants_of(tx, visit, session),
        saved=_saved(tx, session.id),
        usd=browsing.cost(tx, session.id),
        reviews=reviews(tx, session.id) if any(map(_asks_about_tests, items)) else {},
    )


def _saved(tx: Transaction, session_id: str) -> Saved:
    kinds = ("snapshot_taken", "merged", "pushed")
    rows = [row for kind in kinds for row in browsing.latest_events(tx, session_id, kind, 1)]
    key, change, pushed_at = "", None, 0
    for entry in timeline.entries_of(sorted(rows, key=lambda row: row.seq)):
        if isinstance(event := entry.event, SnapshotTaken | Merged | Pushed):
            key, change = event.change.key if event.change else event.tree, event.change
            pushed_at = entry.seq if isinstance(event, Pushed) else pushed_at
    return Saved(key, change, pushed_at)


def _asks_about_tests(item: timeline.Item) -> bool:
    ended = item.entry.event
    return isinstance(ended, RunEnded) and bool(ended.checks and ended.checks.changed_tests)
