"""What waits for one person: cards and changed tests that they can decide, and questions put to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from bot.chat.present import cards
from bot.chat.text import short
from bot.verbs import Verbs
from core.policy.actors import Actor
from core.sessions import family, requesters
from core.sessions.needs import Approval, MoreBudget, Question, parse_need
from core.sessions.standing import Standing
from core.sessions.verbs import changed_tests
from core.text import counted
from storage.console import browsing
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import runs, sessions
from storage.work.sessions import Session
from storage.work.waits import Wait

MOST_WAITS_READ = 200
"""Of those that the person may see, the newest first."""
MOST_WAITING = 50
MOST_CHANGED_TESTS_READ = 20
NEED_LABELS = {Approval: "Needs approval", Question: "Has a question", MoreBudget: "Out of budget"}


@dataclass(frozen=True)
class Waiting:
    key: str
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
    found = [*(_waiting(tx, wait) for wait in own), *_tests_to_accept(tx, verbs, actor, visibility)]
    return sorted(found, key=lambda each: each.since)[-MOST_WAITING:]


def _tests_to_accept(tx: Transaction, verbs: Verbs, actor: Actor, seen: Visibility) -> Iterator[Waiting]:
    """They never expire, and one that is abandoned mustn't wait for ever, so each is listed as a card is."""
    since = tx.now - verbs.governance.settings.limits.approval_ttl.total_seconds()
    changed = browsing.visible_with_standing(tx, seen, Standing.TESTS_CHANGED, since, MOST_CHANGED_TESTS_READ)
    for session in changed:
        if runs.active(tx, session.root_id):
            continue
        if review := changed_tests.open_to(tx, verbs.governance, session, actor):
            run, changes = runs.get(tx, review.run_ids[0]), review.changes
            subject = f"Accept {counted(changes.count, 'change')} to the tests in {', '.join(changes.files)}"
            asker, at = requesters.starter(run).name, run.ended_at or session.active_at
            yield Waiting(f"{session.id}-{changes.id}", session, "Tests changed", short(subject), asker, at)


def _waiting(tx: Transaction, wait: Wait) -> Waiting:
    need, asker = parse_need(wait.need), requesters.starter(runs.get(tx, wait.run_id))
    root = family.root_session(tx, sessions.get(tx, wait.session_id))
    return Waiting(wait.id, root, NEED_LABELS[type(need)], cards.subject(need), asker.name, wait.created_at)
