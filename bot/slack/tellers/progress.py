"""Keeps a run's one progress message up to date."""

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Post, Urgency
from bot.slack.tellers.narration import Narration
from bot.slack.views import blocks, progress
from bot.slack.views.progress import Phase, Progress
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.verbs.setups import DRAFT_TOOL

_NOT_WORTH_SHOWING = {"todo", "undo", "delegate", "fork"}


def tell(narration: Narration, entry: Entry) -> None:
    if isinstance(entry.event, events.RunOpened) and entry.run_id:
        narration.view.progress = Progress(
            run_id=entry.run_id, project=narration.session.project, is_hushed=entry.event.order is not None
        )
    if not (current := narration.view.progress):
        return
    match event := entry.event:
        case events.RunQueued():
            current.phase = Phase.QUEUED
        case events.RunAdmitted():
            current.phase = Phase.WORKING
        case events.WaitOpened(subagent=None):
            current.phase = Phase.WAITING
        case events.CallStarted() if current.is_hushed and event.intent.tool in ("skill", DRAFT_TOOL):
            pass  # The request that it is loaded for follows at once, with a message of its own.
        case events.CallStarted() if event.intent.tool not in _NOT_WORTH_SHOWING:
            current.calls = [*current.calls, blocks.one_line(event.title)][-progress.RECENT_CALLS :]
        case events.TodosChanged():
            current.todos = event.items
        case events.Noticed(passing=True):
            current.aside = event.text
        case events.ModelReplied() | events.CallFinished():
            current.aside = ""
        case events.RunEnded():
            last_word = Post(**narration.address, content=progress.ended(current, event), only_as_edit=True)
            parcels.put(narration.tx, _key(current), last_word, Urgency.SIGNAL)
            narration.view.progress = None


def show_state(narration: Narration) -> None:
    if not (current := narration.view.progress):
        return
    if current.phase is not Phase.WORKING or current.stage or current.aside or current.calls:
        current.is_hushed = False
    if not current.is_hushed:
        narration.post(_key(current), progress.active(current), Urgency.PROGRESS)


def _key(current: Progress) -> str:
    return f"progress/{current.run_id}"
