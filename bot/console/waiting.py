"""What waits for one person: the cards that they can decide, and the questions that were put to them."""

from dataclasses import dataclass
from itertools import islice

from bot.chat.present import cards
from bot.verbs import Verbs
from core.policy.actors import Actor
from core.sessions import family, requesters
from core.sessions.needs import Approval, MoreBudget, Question, parse_need
from storage.console import browsing
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import runs, sessions
from storage.work.sessions import Session
from storage.work.waits import Wait

MOST_WAITS_READ = 200
"""Of those that the person may see, the newest first."""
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
    seen = browsing.visible_waits(tx, visibility, MOST_WAITS_READ)
    own = islice((wait for wait in seen if verbs.decisions.may_decide(tx, wait, actor)), MOST_WAITING)
    return [_waiting(tx, wait) for wait in own][::-1]


def _waiting(tx: Transaction, wait: Wait) -> Waiting:
    need, asker = parse_need(wait.need), requesters.starter(runs.get(tx, wait.run_id))
    root = family.root_session(tx, sessions.get(tx, wait.session_id))
    return Waiting(wait.id, root, _LABELS[type(need)], cards.subject(need), asker.name, wait.created_at)
