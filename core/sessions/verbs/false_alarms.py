"""Letting through what the screen stopped. It is a verb and no tool, so no agent, mode or grant gives it."""

from core.errors import Refused
from core.policy.actors import Actor
from core.policy.approvals import Quorum
from core.screen.findings import listing
from core.sessions import log, requesters
from core.sessions.events import AgentTold, DecisionRefused, SecretsFound, SecretsLetThrough
from core.sessions.screening import ATTACH_TOOL
from core.sessions.verbs.conversation import Conversation
from core.sessions.verbs.decisions import NotEntitled
from storage.database import Transaction
from storage.work import events, runs, sessions

TOLD = "{who} says that these are no secrets, and has let them through for {tool}:\n{listing}"


def let_through(
    tx: Transaction, conversation: Conversation, session_id: str, stop_id: str, actor: Actor
) -> None:
    """Covers the findings that this card showed. The step itself still asks as it would have."""
    governance = conversation.governance
    if not sessions.find(tx, session_id):
        raise Refused("That card belongs to a session that no longer exists.")
    session = sessions.lock(tx, session_id)
    found, run_id = _open_stop(tx, session_id, stop_id)

    def refusal(reason: str) -> NotEntitled:
        return NotEntitled(session_id, None, DecisionRefused(wait_id=stop_id, actor=actor, reason=reason))

    demand = governance.policy(tx, session).requirement("only an approver can let a false alarm through")
    if not (governance.may_see(session.project, actor) and demand.names(actor)):
        raise refusal("You aren't an approver, so you can't let that through. Ask someone who is.")
    if found.is_final:
        raise refusal("That is one of the service's own secrets. Nobody can let it through.")
    askers = requesters.all_ids(runs.get(tx, run_id), governance.people)
    authors = requesters.of_change(tx, session_id, governance.people)
    if not Quorum([demand], (*askers, *authors), governance.people).counts(actor):
        raise refusal("You asked for or steered this, so this project needs someone else to let it through.")
    allowed = SecretsLetThrough(
        stop_id=stop_id, tool=found.tool, step=found.step, findings=found.findings, actor=actor
    )
    log.append(tx, session_id, None, allowed)
    told = TOLD.format(who=actor.name, tool=found.tool, listing=listing(found.findings))
    log.append(tx, session_id, None, AgentTold(text=told))
    if found.tool == ATTACH_TOOL:
        conversation.follow_up(tx, session_id, actor, ATTACH_TOOL)


def _open_stop(tx: Transaction, session_id: str, stop_id: str) -> tuple[SecretsFound, str]:
    stop = None
    for entry in map(log.entry_of, events.of_kinds(tx, session_id, ("secrets_found", "secrets_let_through"))):
        match event := entry.event:
            case SecretsFound() if event.stop_id == stop_id:
                stop = event, str(entry.run_id)
            case SecretsLetThrough() if event.stop_id == stop_id:
                raise Refused(f"{event.actor.name} has already let that through.")
    if not stop:
        raise Refused("Nothing with that id was stopped in this thread. Go by its card.")
    return stop
