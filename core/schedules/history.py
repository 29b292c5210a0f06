"""What came of each time that a schedule fell due, as far as the reader may know."""

from dataclasses import dataclass, replace
from textwrap import shorten

from core.screen.masking import mask
from core.sessions import family
from core.sessions.events import RunEnded
from core.sessions.needs import Approval, MoreBudget, Question, parse_need
from core.sessions.standing import Tone, at_rest
from storage.automation import schedules
from storage.automation.schedules import FiringOutcome, StoredFiring
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import run_facts, runs, sessions
from storage.work.runs import Run, RunStatus
from storage.work.waits import WaitStatus

LONGEST_CAUSE = 200
_Result = tuple[str, Tone, str]

_RECORDED: dict[str, _Result] = {
    FiringOutcome.STARTED: ("Started", "", ""),
    FiringOutcome.DONE: ("Ran", "", ""),
    FiringOutcome.SILENT: ("Nothing to report", "", ""),
    FiringOutcome.FAILED: ("Failed", "bad", ""),
    FiringOutcome.UNPOSTED: ("Ran", "", ""),
    FiringOutcome.STOPPED: ("Stopped", "", ""),
    FiringOutcome.MISSED: ("Missed", "warn", "The service was down, or its disk full."),
    FiringOutcome.OVERLAPPED: ("Skipped", "warn", "The run before was still at work."),
    FiringOutcome.REFUSED: ("Could not start", "bad", ""),
}
_UNPOSTED = "I couldn't post it in its channel."


@dataclass(frozen=True)
class Firing:
    stored: StoredFiring
    headline: str
    tone: Tone
    detail: str
    run: Run | None
    """None if there was none, it is gone, or the reader may not see it."""

    @property
    def in_words(self) -> str:
        return f"{self.headline}. {self.detail}".strip()


def latest(
    tx: Transaction,
    schedule_id: int,
    seen: Visibility,
    limit: int,
    *,
    skip: int = 0,
    before: float | None = None,
) -> list[Firing]:
    rows = schedules.latest_firings(tx, schedule_id, limit, skip=skip, before=before)
    return [_firing(tx, each, seen) for each in rows]


def last(tx: Transaction, schedule_id: int, seen: Visibility) -> Firing | None:
    return next(iter(latest(tx, schedule_id, seen, 1)), None)


def spent_budget(tx: Transaction, run: Run) -> str | None:
    """The limit that an ended run reached and never got past, in words."""
    if run.status == RunStatus.DONE:
        return None
    unanswered = (WaitStatus.WITHDRAWN, WaitStatus.EXPIRED)
    return next((card.limit for status in unanswered for card in family.budget_cards(tx, run, status)), None)


def _firing(tx: Transaction, stored: StoredFiring, seen: Visibility) -> Firing:
    headline, tone, detail = _RECORDED[stored.outcome]
    run = runs.find(tx, stored.run_id) if stored.run_id else None
    if not (run and seen.covers(tx, run.session_id)):
        if stored.run_id:
            detail = "Its session isn't yours to see." if run else "Its session has been deleted."
        return Firing(stored, headline, tone, stored.reason or detail, None)
    if stored.outcome != FiringOutcome.SILENT:
        headline, tone, detail = _ended(tx, run) if run.ended_at else _under_way(tx, run)
    if stored.outcome == FiringOutcome.UNPOSTED:
        tone, detail = "bad", f"{detail} {_UNPOSTED}".strip()
    return Firing(stored, headline, tone, detail, run)


def _under_way(tx: Transaction, run: Run) -> _Result:
    if family.needs_a_person(tx, run):
        for card in family.pending_cards(tx, run):
            match parse_need(card.need):
                case Approval():
                    return "Waiting for approval", "warn", ""
                case Question():
                    return "Waiting for an answer", "warn", ""
                case MoreBudget(limit=limit):
                    return "Waiting for more budget", "warn", f"It reached {limit}."
        return "Waiting for a person", "warn", ""
    if run.model_wait:
        return "Waiting for the model", "warn", ""
    return "Queued" if run.status == RunStatus.QUEUED else "Working", "busy", ""


def _ended(tx: Transaction, run: Run) -> _Result:
    row = run_facts.last_event(tx, run, "run_ended")
    ended = RunEnded.model_validate_json(row.data) if row else None
    session = sessions.get(tx, run.session_id)
    # As if it were done, so that the words are the verdict's alone.
    state = at_rest(tx, session, replace(run, status=RunStatus.DONE))
    if run.status != RunStatus.DONE:
        headline, tone, detail = _cut_short(tx, run, ended)
        return headline, tone, f"{detail} Its files: {state.words}.".strip() if state.standing else detail
    then = ended.checks.headline if ended and ended.checks else "Done"
    has_gone_on = then != state.words and (runs.latest(tx, session.id) or run).id != run.id
    return state.words, state.tone, f"When this run ended: {then}." * has_gone_on


def _cut_short(tx: Transaction, run: Run, ended: RunEnded | None) -> _Result:
    if spent := spent_budget(tx, run):
        return "Out of budget", "bad", f"It reached {spent}."
    if run.status == RunStatus.CANCELLED:
        return "Stopped", "", f"By {ended.stopped_by.name}." if ended and ended.stopped_by else ""
    return "Failed", "bad", shorten(mask(ended.text), LONGEST_CAUSE, placeholder="…") if ended else ""
