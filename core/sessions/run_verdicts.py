"""The verdict with which a run ends, however it ends."""

from core.policy.narrowing import narrowing_of
from core.sessions.events import (
    ChecksFinished,
    ChecksStarted,
    EvidenceKept,
    Merged,
    Offer,
    ReworkRequested,
    RunEnded,
)
from core.sessions.history import History
from core.sessions.lineage import lineage_of
from core.sessions.verdicts import Report, unverified
from storage.work.runs import Run, RunStatus

UNRECORDED = "I couldn't record the files as they are now, so nothing was checked. Type !check to try again."
TAKEN_BACK = "The agent took back all that it had changed in this run."


def report_on(history: History, tree: str) -> Report | None:
    """The latest report on exactly this tree."""
    reports = (finished.report for finished in reversed(history.all(ChecksFinished)))
    return next((report for report in reports if report.tree == tree), None)


def owes_verdict(history: History, run: Run) -> bool:
    """Also if it only committed or merged, took its changes back, or carries on from a run cut short."""
    if (
        run.changes
        or history.has_committed
        or history.all(ReworkRequested, run.id)
        or history.all(Merged, run.id)
    ):
        return True
    if not run.is_order and narrowing_of(run).wants_verdict:
        return True
    judged = next((ended for ended in reversed(history.all(RunEnded)) if ended.checks), None)
    if run.is_order or not (judged and judged.checks):
        return False
    return judged.status is not RunStatus.DONE and judged.checks.tree == history.snapshot


def offer_of(history: History, run: Run) -> Offer | None:
    has_worked = run.changes or history.has_committed or history.all(Merged, run.id)
    return what_to_push(history) if has_worked and not run.is_order else None


def what_to_push(history: History) -> Offer | None:
    """Of a thread that has a change."""
    if not (change := history.change) or change.unfinished:
        return None
    branch = lineage_of(history).current
    if (
        branch
        and branch.tree == change.tree
        and change.upstream == (branch.line.head,)
        and not change.commits
    ):
        return None
    return Offer(key=change.key, is_update=bool(branch and branch.destination))


def closing_report(history: History, run: Run) -> Report | None:
    if not (report := _final_report(history, run)):
        return None
    reworks = tuple(each.cause for each in history.all(ReworkRequested, run.id))
    is_taken_back = (
        reworks and not (run.changes or history.unsaved) and history.snapshot != _first_tree(history, run)
    )
    callouts = (TAKEN_BACK, *report.callouts) if is_taken_back else report.callouts
    kept = {each.tree: each.blob for each in history.all(EvidenceKept, run.id)}
    return report.model_copy(
        update={"reworks": reworks, "callouts": callouts, "evidence": kept.get(report.tree)}
    )


def _first_tree(history: History, run: Run) -> str:
    return history.all(ChecksFinished, run.id)[0].report.tree


def _final_report(history: History, run: Run) -> Report | None:
    if history.unsaved:
        return unverified("", UNRECORDED)
    direct = history.step.direct_call if history.step else None
    is_check = direct and direct.call.name == "check"
    if not (is_check or owes_verdict(history, run)):
        return None
    rounds = (each.event for each in reversed(history.entries) if each.run_id == run.id)
    latest = next((event for event in rounds if isinstance(event, ChecksStarted | ChecksFinished)), None)
    if isinstance(latest, ChecksFinished) and (is_check or latest.report.tree == history.snapshot):
        return latest.report
    ending = "was stopped" if run.status == RunStatus.CANCELLED else "ended"
    reason = f"The run {ending} before these files had been checked. Type !check to run the checks."
    return unverified(history.snapshot or "", reason)
