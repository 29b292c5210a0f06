"""The verbs that let outsiders in a channel read a project's work, and that take it back."""

from datetime import UTC, datetime
from typing import Any

from core.errors import Refused
from core.policy.actors import Actor, ActorKind
from core.policy.audience import Audience, Outsiders, outsiders_in
from core.sessions.governance import Governance
from storage.chat import allowances, threads
from storage.chat.allowances import Allowance
from storage.chat.holds import Hold
from storage.database import Transaction
from storage.work import sessions

LOOK_UP = Actor(id="look-up", name="a later look at the channel", standing=ActorKind.AUTOMATION)


def outsiders_of(governance: Governance, audience: Audience, project: str) -> Outsiders:
    return outsiders_in(audience, project, governance.settings, governance.identities)


def not_allowed(tx: Transaction, governance: Governance, audience: Audience, project: str) -> Outsiders:
    """The outsiders whom no allowance covers."""
    outsiders = outsiders_of(governance, audience, project)
    for allowance in allowances.in_force(tx, audience.channel) if outsiders else ():
        if allowance.project == project:
            outsiders = outsiders.without(Outsiders.model_validate(allowance.outsiders))
    return outsiders


def why_not_allow(governance: Governance, hold: Hold, actor: Actor) -> str | None:
    """Anyone in the channel can press the button, so no reason names the project."""
    if Outsiders.model_validate(hold.outsiders).world:
        return "This repository is public, so nobody can allow that. The work is in the console."
    project = governance.settings.projects.get(hold.project)
    if not (project and governance.may_approve(hold.project, actor)):
        return "Only an approver of the project can allow this channel."
    # A guest among the users would otherwise let their own people in.
    if project.approvers is None and actor.standing not in (ActorKind.MEMBER, ActorKind.CLIENT):
        return "Only a full member of this workspace can allow this channel."
    if not project.self_approval and hold.asker and governance.people.may_be_among(actor.id, [hold.asker]):
        return "You asked for this, so another approver has to allow it."
    return None


def allow(tx: Transaction, governance: Governance, hold: Hold, actor: Actor) -> Allowance:
    """For the readers that the hold names, and no later ones."""
    if reason := why_not_allow(governance, hold, actor):
        raise Refused(reason)
    return allowances.add(tx, hold.channel, hold.project, hold.outsiders, actor.model_dump(mode="json"))


def given_blind(tx: Transaction, audience: Audience) -> list[Allowance]:
    """Those given while the channel's readers couldn't be learnt, if they now have been."""
    in_force = () if audience.unknown_because else allowances.in_force(tx, audience.channel)
    return [each for each in in_force if Outsiders.model_validate(each.outsiders).unknown]


def end_blind(tx: Transaction, audience: Audience) -> None:
    """Or the next failed look-up would let in whoever has come since."""
    for each in given_blind(tx, audience):
        allowances.revoke(tx, each.id, LOOK_UP.model_dump(mode="json"))


def listed(tx: Transaction, governance: Governance, actor: Actor) -> list[Allowance]:
    return [each for each in allowances.in_force(tx) if governance.may_see(each.project, actor)]


def revoke(tx: Transaction, governance: Governance, allowance_id: int, actor: Actor) -> Allowance:
    found = next((each for each in listed(tx, governance, actor) if each.id == allowance_id), None)
    if not found:
        raise Refused(f"There is no allowance {allowance_id}, or it has been revoked already.")
    if not (actor.admin or governance.may_approve(found.project, actor)):
        raise Refused("Only an approver or an admin can revoke that.")
    allowances.revoke(tx, found.id, actor.model_dump(mode="json"))
    return found


def audit_records(tx: Transaction, project: str | None, session_id: str | None) -> list[dict[str, Any]]:
    """An allowance is in no session's log: it may come before the first, and outlives them all."""
    channel, records = None, []
    if session_id:
        if not (thread := threads.of_session(tx, session_id)):
            return []
        channel, project = thread.channel, sessions.get(tx, session_id).project
    for each in allowances.every(tx):
        if project not in (None, each.project) or channel not in (None, each.channel):
            continue
        facts = {"project": each.project, "session": None, "allowance": each.id, "channel": each.channel}
        for kind, at, actor in (
            ("channel_allowed", each.allowed_at, each.allowed_by),
            ("channel_revoked", each.revoked_at, each.revoked_by),
        ):
            if at:
                when = datetime.fromtimestamp(at, UTC).isoformat()
                records.append(
                    {**facts, "kind": kind, "at": when, "actor": actor, "outsiders": each.outsiders}
                )
    return records
