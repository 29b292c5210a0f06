"""The cards of pending waits, their buttons, and the grants that came of them."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from bot.chat.masking import mask
from bot.chat.present import cards
from bot.console import paging
from bot.console.states import State, state_of
from bot.console.visit import Visit
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.grants import Grant
from core.sessions.governance import grant_of
from core.sessions.needs import Approval, Need, Question, parse_need
from core.sessions.visibility import Unseen, seen_session
from storage.console import browsing
from storage.database import Transaction
from storage.work import sessions, waits
from storage.work.sessions import Session
from storage.work.waits import Wait, WaitStatus


@dataclass(frozen=True)
class Card:
    wait: Wait
    need: Need
    sub_agent: Session | None
    may_decide: bool

    @property
    def preview(self) -> str:
        return cards.whole(self.need) if isinstance(self.need, Approval) else ""

    @property
    def is_masked(self) -> bool:
        return isinstance(self.need, Approval) and mask(self.need.preview) != self.need.preview

    @property
    def voters(self) -> list[str]:
        return [Actor.model_validate(vote).name for vote in self.wait.votes]


def cards_of(tx: Transaction, visit: Visit, session: Session) -> list[Card]:
    return [
        Card(
            wait,
            parse_need(wait.need),
            None if wait.session_id == session.id else sessions.get(tx, wait.session_id),
            visit.verbs.decisions.may_decide(tx, wait, visit.actor),
        )
        for wait in browsing.pending_waits(tx, session.id)
    ]


def grants_of(tx: Transaction, visit: Visit, session: Session) -> dict[int, Grant]:
    """A sub-agent has none of its own."""
    stored = [] if session.parent_id else visit.verbs.governance.grants(tx, session.project, session.id)
    return {each.id: grant_of(each) for each in stored}


async def preview(visit: Visit) -> web.Response:
    def find(tx: Transaction) -> tuple[State, Approval]:
        wait, session = _seen_wait(tx, visit)
        if not isinstance(need := parse_need(wait.need), Approval):
            raise Unseen("That isn't an approval.")
        return state_of(tx, session), need

    state, need = await visit.read(find)
    page = await asyncio.to_thread(lambda: paging.of_text(cards.whole(need), visit.number("page", 1)))
    return await visit.page("text.html", state=state, tab="", heading=need.title, page=page)


async def settle(visit: Visit) -> web.Response:
    decisions, actor = visit.verbs.decisions, visit.actor

    def decide(tx: Transaction) -> Session:
        wait, session = _seen_wait(tx, visit)
        match decision := visit.field("decision"):
            case "approve" | "grant":
                decisions.approve(tx, wait.id, actor, grant=decision == "grant")
            case "deny":
                decisions.deny(tx, wait.id, actor, visit.field("reason"))
            case "answer":
                _answer(tx, visit, wait)
            case _:
                raise Refused("Press one of the card's buttons.")
        return session

    session = await visit.write(decide)
    return visit.go_to(f"/sessions/{session.parent_id or session.id}")


def _answer(tx: Transaction, visit: Visit, wait: Wait) -> None:
    if wait.status != WaitStatus.PENDING or not isinstance(need := parse_need(wait.need), Question):
        raise Refused("That question is no longer open. Send a message instead.")
    chosen = [index for index in range(len(need.options)) if str(index) in visit.form.get("option", ())]
    if len(chosen) > 1 and not need.multiple:
        raise Refused("Choose just one of the options.")
    if text := visit.field("text"):
        answer = "; ".join([*(need.options[index] for index in chosen), text])
        visit.verbs.decisions.answer_in_words(tx, wait.id, visit.actor, answer)
    elif chosen:
        visit.verbs.decisions.answer(tx, wait.id, visit.actor, chosen)
    else:
        raise Refused("Choose an option or type an answer first.")


def _seen_wait(tx: Transaction, visit: Visit) -> tuple[Wait, Session]:
    wait = waits.find(tx, visit.request.match_info["wait"])
    session = seen_session(tx, visit.sight, wait.session_id if wait else "")
    assert wait
    return wait, session
