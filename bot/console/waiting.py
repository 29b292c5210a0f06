"""What waits for one person: the cards that they can decide, and the questions that were put to them."""

from dataclasses import dataclass

from bot.chat.present import cards
from bot.verbs import Verbs
from core.policy.actors import Actor
from core.sessions import requesters
from core.sessions.needs import Approval, MoreBudget, Question, parse_need
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import runs, sessions, waits
from storage.work.sessions import Session

MOST_WAITS_READ = 500
"""Of everyone's, the newest first."""
MOST_WAITING = 50
_LABELS = {Approval: "Needs approval", Question: "Has a question", MoreBudget: "Out of budget"}


@dataclass(frozen=True)
class Waiting:
    wait_id: str
    session: Session
    """The one whose page has the card."""
    label: str
    subject: str
    asker: str
    since: float


def waiting_for(tx: Transaction, verbs: Verbs, actor: Actor, visibility: Visibility) -> list[Waiting]:
    """The longest wait first."""
    found: list[Waiting] = []
    for wait in reversed(waits.newest_pending(tx, MOST_WAITS_READ)):
        own = sessions.find(tx, wait.session_id)
        if not (own and own.project in visibility.projects and wait.expires_at > tx.now):
            continue
        if visibility.covers(tx, own.root_id) and verbs.decisions.may_decide(tx, wait, actor):
            need, asker = parse_need(wait.need), requesters.starter(runs.get(tx, wait.run_id)).name
            root = sessions.get(tx, own.root_id)
            found.append(
                Waiting(wait.id, root, _LABELS[type(need)], cards.subject(need), asker, wait.created_at)
            )
        if len(found) == MOST_WAITING:
            break
    return found
