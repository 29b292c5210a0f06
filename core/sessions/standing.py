"""The verdict with which a run ends, however it ends."""

from core.sessions.history import History, read_history
from core.sessions.verdicts import ChecksFinished, ChecksStarted, Report, ReworkRequested, unverified
from storage.database import Transaction
from storage.runs import Run, RunStatus

UNRECORDED = "I couldn't record the files as they are now, so nothing was checked. Type !check to try again."


def report_on(history: History, tree: str) -> Report | None:
    """The latest word on exactly this tree."""
    reports = (finished.report for finished in reversed(history.all(ChecksFinished)))
    return next((report for report in reports if report.tree == tree), None)


def closing_report(tx: Transaction, run: Run) -> Report | None:
    """None if the run changed nothing, unless checking was all that it was for."""
    history = read_history(tx, run.session_id)
    if not (report := _last_word(history, run)):
        return None
    return report.model_copy(
        update={"reworks": tuple(each.cause for each in history.all(ReworkRequested, run.id))}
    )


def _last_word(history: History, run: Run) -> Report | None:
    if history.unsaved:
        return unverified("", UNRECORDED)
    order = history.step.order if history.step else None
    if not (run.changes or (order and order.call.name == "check")):
        return None
    rounds = (each.event for each in reversed(history.entries) if each.run_id == run.id)
    latest = next((event for event in rounds if isinstance(event, ChecksStarted | ChecksFinished)), None)
    if isinstance(latest, ChecksFinished) and (latest.report.tree == history.snapshot or not run.changes):
        return latest.report
    ending = "was stopped" if run.status == RunStatus.CANCELLED else "ended"
    reason = f"The run {ending} before these files had been checked. Type !check to check them."
    return unverified(history.snapshot or "", reason)
