"""Opening a private session to its project's other users, as when one of them has to approve a step."""

from core.errors import Refused
from core.policy.actors import Actor
from core.sessions import log
from core.sessions.events import ChoiceChanged, Forked, SourcesNamed
from core.sessions.governance import Governance
from storage.chat import threads
from storage.database import Transaction
from storage.work import events, sessions
from storage.work.sessions import Session


def why_not(tx: Transaction, governance: Governance, session: Session, actor: Actor) -> str | None:
    if session.parent_id or threads.of_session(tx, session.id):
        return "Who sees this goes by its conversation, so it can't be shared."
    if not session.private:
        return "The project's other users can already see this."
    if session.owner not in governance.identities.own_ids(actor):
        return "Only whoever started this session can share it."
    # It holds their words, and those may be from a private channel.
    sources = [sessions.find(tx, each) for each in _sources(tx, session.id)]
    if not all(each and not each.private and each.project == session.project for each in sources):
        return "It was forked or merged from a session that others may not see. Share that one first."
    return None


def share(tx: Transaction, governance: Governance, session_id: str, actor: Actor) -> None:
    session = sessions.lock(tx, session_id)
    governance.require_user(session.project, actor)
    if reason := why_not(tx, governance, session, actor):
        raise Refused(reason)
    sessions.share(tx, session.id)
    log.append(tx, session.id, None, ChoiceChanged(actor=actor, setting="visibility", value="shared"))


def _sources(tx: Transaction, session_id: str) -> list[str]:
    if not (row := events.first_of(tx, session_id, 0, ("forked", "sources_named"))):
        return []
    if row.kind == "forked":
        return [Forked.model_validate_json(row.data).source.session_id]
    return [each.session_id for each in SourcesNamed.model_validate_json(row.data).sources]
