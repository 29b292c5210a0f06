"""The verbs that give, widen and revoke grants."""

from collections.abc import Iterable
from typing import Literal

from core.errors import Refused
from core.policy.actors import Actor
from core.policy.grants import Grant
from core.sessions import log
from core.sessions.events import GrantChanged
from core.sessions.governance import Governance, grant_of
from storage.database import Transaction
from storage.work import grants, sessions
from storage.work.grants import StoredGrant


def give(tx: Transaction, session_id: str, actor: Actor, given: Iterable[Grant]) -> None:
    session = sessions.get(tx, session_id)
    for grant in given:
        by = actor.model_dump(mode="json")
        stored = grants.create(tx, session, grant.effect, grant.prefix, by, grant.host)
        _record(tx, stored, "given", actor)


def widen(tx: Transaction, stored: StoredGrant, actor: Actor) -> None:
    if not actor.admin:
        raise Refused("Only an admin can widen a grant to the whole project.")
    grants.widen(tx, stored.id, actor.model_dump(mode="json"))
    _record(tx, stored, "widened", actor)


def revoke(tx: Transaction, governance: Governance, stored: StoredGrant, actor: Actor) -> None:
    """Revoking only tightens, so any user may, except where it reaches into other people's threads."""
    governance.require_viewer(stored.project, actor)
    is_approver = governance.may_approve(stored.project, actor)
    if stored.project_wide and not (actor.admin or is_approver):
        raise Refused("Only an approver or an admin can revoke a grant for the whole project.")
    grants.revoke(tx, stored.id)
    _record(tx, stored, "revoked", actor)


def _record(
    tx: Transaction, stored: StoredGrant, change: Literal["given", "widened", "revoked"], actor: Actor
) -> None:
    changed = GrantChanged(grant_id=stored.id, grant=grant_of(stored), change=change, actor=actor)
    log.append(tx, stored.session_id, None, changed)
