"""Starts a sub-agent: a session of its own, which knows only its task and its parent's files."""

from core.policy.actors import Actor, Standing
from core.policy.narrowing import narrowing_of
from core.sessions import log
from core.sessions.events import AgentTold, MessageReceived, SessionPrepared, SnapshotTaken
from core.sessions.history import History
from core.sessions.lifecycle import Lifecycle
from core.sessions.subagent_events import Role, SubagentReported, SubagentStarted
from storage import runs, sessions
from storage.database import Transaction

PARENT = Actor(id="parent", name="The main agent", standing=Standing.AUTOMATION)


def start(
    tx: Transaction,
    lifecycle: Lifecycle,
    run_id: str,
    prepared: SessionPrepared,
    task: str,
    call_id: str | None,
) -> None:
    """`prepared` is the parent's own, with the assignment added."""
    run, assignment = runs.get(tx, run_id), prepared.assignment
    assert assignment
    parent = sessions.get(tx, run.session_id)
    child = sessions.create(
        tx,
        parent.project,
        parent.owner,
        assignment.name,
        parent_id=parent.id,
        branch=parent.branch,
        model=parent.model,
        private=parent.private,
    )
    for event in (prepared, SnapshotTaken(tree=assignment.tree), MessageReceived(actor=PARENT, text=task)):
        log.append(tx, child.id, None, event)
    if assignment.role is Role.IMPLEMENT and (narrowing := narrowing_of(run)).editable is not None:
        told = f"You may change {narrowing.editable_in_words()}. Change another, and nothing is adopted."
        log.append(tx, child.id, None, AgentTold(text=told))
    log.record(
        tx, run, SubagentStarted(session_id=child.id, assignment=assignment, task=task, call_id=call_id)
    )
    lifecycle.open(tx, child.id, [Actor.model_validate(stored) for stored in run.requesters])


def unreported(history: History, run_id: str | None = None) -> dict[str, SubagentStarted]:
    """By name, the sub-agents whose ending the parent has yet to be told."""
    reported = {each.name for each in history.all(SubagentReported)}
    started = {each.assignment.name: each for each in history.all(SubagentStarted, run_id)}
    return {name: each for name, each in started.items() if name not in reported}
