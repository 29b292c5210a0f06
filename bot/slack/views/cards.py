"""The card for a wait: an approval, a question or a spent budget."""

from collections.abc import Sequence

from pydantic import BaseModel

from bot.slack.outbound.parcels import Block, Content
from bot.slack.text.safety import mask, reveal
from bot.slack.views import approval, blocks, deciders, question, wording
from bot.slack.views.blocks import Press
from core.policy.actors import Actor
from core.policy.grants import Grant
from core.sessions.events import WaitOpened, WaitSettled
from core.sessions.needs import Approval, MoreBudget, Question
from storage.work.waits import WaitStatus


class Card(BaseModel):
    opened: WaitOpened
    voters: list[Actor] = []
    granted: list[Grant] = []
    is_direct: bool = False


def card_key(wait_id: str) -> str:
    return f"card/{wait_id}"


def pending(card: Card) -> Content:
    opened, need = card.opened, card.opened.need
    notes = [deciders.who_decides(opened)]
    if isinstance(need, Approval):
        notes.insert(
            0, f"Asked because {wording.listing([blocks.safe(d.reason, 120) for d in need.demands[:3]])}."
        )
    if card.is_direct and deciders.needs_others(opened):
        notes.append(
            ":warning: Nobody else can see this direct message. Stop, and ask in a channel that they are in."
        )
    if card.voters:
        notes.append(f"Approved so far by {wording.names(card.voters)}.")
    notes.append(f"Expires {wording.moment(opened.expires_at)}.")
    headline = _headline(need)
    return Content(
        text=f"{blocks.safe(headline, 200)} {deciders.who_decides(opened)}",
        blocks=(*_asker(opened), *_body(need, None), blocks.context(*notes), *_controls(opened)),
        plain=f"{headline}\n{_plain_body(need)}",
    )


def settled(card: Card, event: WaitSettled) -> Content:
    need, outcome = card.opened.need, _outcome(card, event)
    by = ", ".join(actor.name for actor in event.by) or "no decision"
    return Content(
        text=f"{blocks.safe(subject(need), 200)} {outcome}",
        blocks=(*_asker(card.opened), *_body(need, event.outcome), blocks.context(outcome)),
        plain=f"{event.outcome.capitalize()} ({by}): {subject(need)}",
    )


def reminder(card: Card) -> Content:
    opened = card.opened
    return Content(
        text=f":bell: Still waiting: {blocks.safe(subject(opened.need), 200)} "
        f"{deciders.who_decides(opened, card.voters)} Expires {wording.moment(opened.expires_at)}."
    )


def subject(need: Approval | Question | MoreBudget) -> str:
    match need:
        case Approval():
            return f"{blocks.one_line(need.title, 150)}."
        case Question():
            return blocks.one_line(need.text, 150)
        case MoreBudget():
            return f"This run reached {need.limit}."


def _asker(opened: WaitOpened) -> Sequence[Block]:
    is_own_need = opened.subagent and not isinstance(opened.need, MoreBudget)
    return [blocks.context(f"From the sub-agent {opened.subagent}")] if is_own_need else []


def _headline(need: Approval | Question | MoreBudget) -> str:
    return f"Approval needed: {subject(need)}" if isinstance(need, Approval) else subject(need)


def _plain_body(need: Approval | Question | MoreBudget) -> str:
    match need:
        case Approval():
            return approval.excerpt(need)
        case Question():
            return reveal(mask("\n".join([need.text, *need.options])))
        case MoreBudget():
            return "Continue allows one more run budget."


def _body(need: Approval | Question | MoreBudget, outcome: WaitStatus | None) -> Sequence[Block]:
    match need:
        case Approval():
            return approval.body(need, is_pending=outcome is None)
        case Question():
            return question.body(need)
        case MoreBudget():
            next_move = "" if outcome else " Its work is saved. Continue allows one more run budget."
            used = f"It has used {wording.spent(need.spent).replace(' · ', ', ')}."
            return [blocks.section(f"*{blocks.safe(subject(need))}* {used}{next_move}")]


def _controls(opened: WaitOpened) -> Sequence[Block]:
    match need := opened.need:
        case Approval():
            return approval.controls(need, opened.wait_id)
        case Question():
            return question.controls(need, opened.wait_id)
        case MoreBudget():
            return [blocks.actions([blocks.button("Continue", Press.CONTINUE, opened.wait_id, "primary")])]


def _outcome(card: Card, event: WaitSettled) -> str:
    who, note = wording.names(event.by), blocks.safe(event.note, 300)
    match event.outcome:
        case WaitStatus.APPROVED if isinstance(card.opened.need, MoreBudget):
            return f":white_check_mark: Continued by {who}."
        case WaitStatus.APPROVED if card.granted:
            scope = wording.listing(
                [wording.covered(grant) for grant in card.granted[: approval.MOST_GRANTS]]
            )
            return f":white_check_mark: Approved by {who} for this thread: {scope} won't ask again."
        case WaitStatus.APPROVED:
            return f":white_check_mark: Approved by {who}."
        case WaitStatus.ANSWERED:
            return f":white_check_mark: {who} answered: {note}"
        case WaitStatus.DENIED:
            return f":no_entry_sign: Denied by {who}{f': {note}' if note else '.'}"
        case WaitStatus.EXPIRED:
            return ":hourglass: Expired before anyone decided."
        case _:
            return f":leftwards_arrow_with_hook: Withdrawn: {who} {note}."
