"""Shows rounds and rework in the progress message, and keeps a failure from being talked away."""

from bot.slack.tellers.narration import Narration
from bot.slack.views import verdict, wording
from core.sessions.events import ChangedTestsAccepted, ChecksStarted, ReworkRequested, RunEnded
from core.sessions.log import Entry
from core.sessions.verdicts import Verdict

STILL_FAILING = "No file changed in this run, so the checks still fail."
STILL_CHANGED = "No file changed in this run, and nobody has accepted the test changes above."


def tell(narration: Narration, entry: Entry) -> None:
    view = narration.view
    if isinstance(entry.event, ChangedTestsAccepted):
        view.tests_changed = False
    if not (progress := view.progress):
        return
    match event := entry.event:
        case RunEnded(verdict=None, was_order=False) if view.checks_fail:
            view.caveats.append(STILL_FAILING)
        case RunEnded(verdict=None, was_order=False) if view.tests_changed:
            view.caveats.append(STILL_CHANGED)
        case RunEnded(verdict=Verdict()):
            view.tests_changed = bool(event.checks and event.checks.changed_tests)
            view.checks_fail = event.verdict is Verdict.FAILED
        case ChecksStarted():
            progress.stage, progress.calls = (
                f"Checking, round {event.round}: {wording.listing(event.names)}",
                [],
            )
        case ReworkRequested():
            failed = verdict.failed_round(event.round, event.cause)
            progress.stage = f"Rework {event.round} of {event.most_rounds}. {failed}"
