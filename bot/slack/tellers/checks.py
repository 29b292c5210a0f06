"""Shows rounds and rework in the progress message, and keeps a failure from being talked away."""

from bot.slack.tellers.narration import Narration
from bot.slack.views import verdict, wording
from core.sessions.events import RunEnded
from core.sessions.log import Entry
from core.sessions.verdicts import ChecksStarted, ReworkRequested, Verdict

STILL_FAILING = "No file changed in this run, so the checks still fail."


def tell(narration: Narration, entry: Entry) -> None:
    view = narration.view
    if not (progress := view.progress):
        return
    match event := entry.event:
        case RunEnded(verdict=None, was_order=False) if view.checks_fail:
            view.caveats.append(STILL_FAILING)
        case RunEnded(verdict=Verdict()):
            view.checks_fail = event.verdict is Verdict.FAILED
        case ChecksStarted():
            progress.stage, progress.calls = (
                f"Checking, round {event.round}: {wording.listing(event.names)}",
                [],
            )
        case ReworkRequested():
            failed = verdict.failed_round(event.round, event.cause)
            progress.stage = f"Rework {event.round} of {event.most_rounds}. {failed}"
