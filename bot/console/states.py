"""Where a session stands, in a word."""

from dataclasses import dataclass

from core.sessions import requesters
from core.sessions.needs import Approval, MoreBudget, Question, parse_need
from core.sessions.run_verdicts import headline_of
from core.sessions.verdicts import Verdict
from storage.console import browsing
from storage.database import Transaction
from storage.work import runs
from storage.work.runs import Run, RunStatus
from storage.work.sessions import Session

_WAITING = {Approval: "Needs approval", Question: "Has a question", MoreBudget: "Out of budget"}
_TONES = {Verdict.PASSED: "good", Verdict.FAILED: "bad"}


@dataclass(frozen=True)
class State:
    session: Session
    run: Run | None
    """The latest."""
    label: str
    tone: str

    @property
    def is_active(self) -> bool:
        return bool(self.run and self.run.ended_at is None)

    @property
    def asker(self) -> str:
        return requesters.starter(self.run).name if self.run else ""


def state_of(tx: Transaction, session: Session) -> State:
    run = runs.latest(tx, session.id)
    return State(session, run, *(_in_a_word(tx, run) if run else ("New", "")))


def _in_a_word(tx: Transaction, run: Run) -> tuple[str, str]:
    if run.ended_at is None:
        if pending := browsing.pending_waits(tx, run.session_id):
            return _WAITING[type(parse_need(pending[0].need))], "warn"
        return ("Queued", "") if run.status == RunStatus.QUEUED else ("Working", "busy")
    if run.status != RunStatus.DONE:
        return ("Failed", "bad") if run.status == RunStatus.FAILED else ("Stopped", "")
    if run.verdict and (headline := headline_of(tx, run)):
        return headline, _TONES.get(Verdict(run.verdict), "warn")
    return "Done", ""
