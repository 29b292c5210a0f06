"""Gives each sub-agent one line in its parent's progress message."""

from bot.slack.tellers.narration import Narration
from bot.slack.views import blocks
from bot.slack.views.progress import MOST_SUBAGENTS, Phase
from core.sessions import events
from core.sessions.log import Entry
from storage.work.runs import RunStatus

_ENDINGS = {RunStatus.DONE: "done", RunStatus.FAILED: "failed", RunStatus.CANCELLED: "stopped"}


def tell(narration: Narration, entry: Entry) -> None:
    if not (progress := narration.view.progress):
        return
    states = progress.subagents
    match event := entry.event:
        case events.SubagentStarted():
            states[event.assignment.name] = blocks.one_line(event.task)
        case events.SubagentProgressed():
            states[event.name] = blocks.one_line(event.title)
        case events.WaitOpened(subagent=str(name)):
            states[name] = "waiting for a person"
        case events.WaitSettled() if card := narration.view.cards.get(event.wait_id):
            if card.opened.subagent:
                states[card.opened.subagent] = "working"
        case events.SubagentEnded():
            states[event.name] = _ENDINGS[event.status]
        case events.SubagentReported(adopted=bool(adopted)):
            states[event.name] = "its change was adopted" if adopted else "its change was not adopted"
        case events.SubagentsAwaited():
            progress.phase = Phase.DELEGATING
    progress.subagents = dict(list(states.items())[-MOST_SUBAGENTS:])
