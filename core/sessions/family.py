"""A run and its sub-agents' runs, which share requesters, a budget and a Stop."""

from core.sessions.needs import MoreBudget, parse_need
from storage.database import Transaction
from storage.work import runs, sessions, subagents, waits
from storage.work.runs import Run, RunStatus
from storage.work.sessions import Session
from storage.work.waits import WaitStatus


def root_session(tx: Transaction, session: Session) -> Session:
    return sessions.get(tx, session.parent_id) if session.parent_id else session


def root_run(tx: Transaction, run: Run) -> Run:
    """A run doesn't end while its sub-agents work, so theirs is the parent's latest."""
    parent_id = sessions.get(tx, run.session_id).parent_id
    return (runs.latest(tx, parent_id) if parent_id else None) or run


def members(tx: Transaction, run: Run) -> list[Run]:
    root = root_run(tx, run)
    return [root, *subagents.working(tx, root.session_id)]


def is_parked_without_card(tx: Transaction, run: Run) -> bool:
    """It waits for its sub-agents, or for the budget card of another member."""
    return run.status == RunStatus.WAITING and not waits.pending(tx, run.session_id)


def needs_a_person(tx: Transaction, run: Run) -> bool:
    """False of a `waiting` run that will go on by itself once its sub-agents have reported."""
    if not is_parked_without_card(tx, run):
        return run.status == RunStatus.WAITING
    return bool(subagents.waits_during(tx, root_run(tx, run), WaitStatus.PENDING))


def budget_cards(tx: Transaction, run: Run, status: WaitStatus) -> list[MoreBudget]:
    needs = (parse_need(wait.need) for wait in subagents.waits_during(tx, root_run(tx, run), status))
    return [need for need in needs if isinstance(need, MoreBudget)]


def charge_root(tx: Transaction, before: Run) -> None:
    """Adds what a sub-agent's run has spent since `before` to the run that it works for."""
    now, root = runs.get(tx, before.id), root_run(tx, before)
    if not now.stopped_by:
        runs.update(
            tx,
            root.id,
            steps=root.steps + now.steps - before.steps,
            seconds=root.seconds + now.seconds - before.seconds,
            usd=root.usd + now.usd - before.usd,
        )
