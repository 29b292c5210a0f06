"""Notices a model that goes round in circles: the same calls with the same results, or the same words."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from core.agent.context.compaction import SAVED
from core.agent.journal import Journal
from core.errors import ThreadsmithError
from core.models.transcript import ToolCall
from core.sessions import events
from core.sessions.log import Entry
from core.tools.process import PROCESS

WARN_AT, STOP_AT = 4, 8
LONGEST_CYCLE = 3
# A step this slow is waiting for something, such as a build, and may well ask again.
WAITING_SECONDS = 10
PAUSE_SECONDS = 1
"""The same, for a step that waits on purpose."""
_SLEEP = re.compile(r"(\b|\\n)sleep\b")
WARNING = (
    f"You have made the same calls {WARN_AT} times in a row, with the same results. Do something else, "
    "or answer with what is in your way. If you keep repeating them, the run will be stopped."
)
CUT_SHORT = (
    "Your last reply was cut off because it kept repeating itself, and none of its calls ran. Go on from "
    "before that. If you need long repetitive data, write a command that generates it."
)
KEPT_REPEATING = (
    "The model kept repeating itself, so I cut it off. A hint, or another model (!model), may help."
)
MOST_CUT_REPLIES = 2

_Step = tuple[tuple[str, str, str], ...]
"""The name, arguments and result of each call."""


class GoingInCircles(ThreadsmithError):
    """The model took no notice of the warning."""


async def interrupt(journal: Journal) -> None:
    # A worker that takes over finds the warning in the log.
    warning = _after_cut_reply(journal) or judge(journal.history.entries)
    if warning and warning not in journal.history.since_reply(events.AgentTold):
        await journal.record(warning)


def _after_cut_reply(journal: Journal) -> events.AgentTold | None:
    if not ((step := journal.history.step) and step.reply.repeated_in):
        return None
    replies = journal.history.all(events.ModelReplied, journal.run.id)
    if sum(bool(each.reply.repeated_in) for each in replies) > MOST_CUT_REPLIES:
        raise GoingInCircles(KEPT_REPEATING)
    return events.AgentTold(text=CUT_SHORT)


def judge(entries: Sequence[Entry]) -> events.AgentTold | None:
    steps = list(islice(_latest_steps(entries), STOP_AT * LONGEST_CYCLE))
    rounds, cycle = max((_streak(steps, cycle) / cycle, cycle) for cycle in range(1, LONGEST_CYCLE + 1))
    if rounds >= STOP_AT:
        names = " and ".join(sorted({name for step in steps[:cycle] for name, _, _ in step}))
        raise GoingInCircles(
            f"The model was going in circles: it repeated the same {names} calls {STOP_AT} times with the "
            "same results, in spite of a warning. A hint, or another model (!model), may help."
        )
    return events.AgentTold(text=WARNING) if rounds == WARN_AT else None


def _streak(steps: Sequence[_Step], cycle: int) -> int:
    changes = (number for number in range(cycle, len(steps)) if steps[number] != steps[number - cycle])
    return next(changes, len(steps))


def _latest_steps(entries: Sequence[Entry]) -> Iterator[_Step]:
    """Newest first, back to when a person last had a say."""
    results: dict[str, str] = {}
    finished_at = 0.0
    for entry in reversed(entries):
        match event := entry.event:
            case events.RunOpened() | events.MessageReceived() | events.WaitSettled():
                return
            case events.CallFinished():
                # Long output is saved under a new name each time.
                results[event.call_id], finished_at = SAVED.sub("", event.text), max(finished_at, entry.at)
            case events.ModelReplied():
                if not event.reply.calls or _was_waiting(event.reply.calls, finished_at - entry.at):
                    return
                yield tuple(
                    (call.name, call.arguments, results.get(call.id, "")) for call in event.reply.calls
                )
                results, finished_at = {}, 0


def _was_waiting(calls: Sequence[ToolCall], seconds: float) -> bool:
    on_purpose = any(call.name == PROCESS.name or _SLEEP.search(call.arguments) for call in calls)
    return seconds >= (PAUSE_SECONDS if on_purpose else WAITING_SECONDS)
