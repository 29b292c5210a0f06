"""Reactions, and Slack's own session status."""

from collections.abc import Iterable
from typing import Literal

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import NativeStatus, Reaction, Urgency
from bot.slack.tellers.narration import Mark, Narration
from bot.slack.views import verdict
from bot.slack.views.progress import Phase
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.verdicts import Verdict
from storage.work.runs import RunStatus

MOST_MARKED_MESSAGES = 20
WORKING_MARK, WAITING_MARK = "eyes", "raised_hand"
_ENDING_MARKS = {
    RunStatus.DONE: "white_check_mark",
    RunStatus.FAILED: "x",
    RunStatus.CANCELLED: "octagonal_sign",
}


def tell(narration: Narration, entry: Entry) -> None:
    marks = narration.view.marks
    match event := entry.event:
        case events.MessageReceived(origin=str(ts)) if len(marks) < MOST_MARKED_MESSAGES:
            marks[ts] = Mark(seq=entry.seq)
        case events.RunEnded():
            answered = [ts for ts, mark in marks.items() if mark.seq <= event.heard_seq]
            # A run that changes nothing leaves the last verdict standing.
            is_unsettled = narration.view.checks_fail or narration.view.tests_changed
            standing = Verdict.UNVERIFIED if is_unsettled else None
            judged = event.status is RunStatus.DONE and (event.verdict or standing)
            emoji = verdict.EMOJI[judged] if judged else _ENDING_MARKS[event.status]
            _show(narration, answered, emoji, "active")
            for ts in answered:
                del marks[ts]


def show_state(narration: Narration) -> None:
    if not (progress := narration.view.progress):
        return
    if progress.phase is Phase.WAITING or narration.view.cards:
        _show(narration, narration.view.marks, WAITING_MARK, "suspended")
    else:
        _show(narration, narration.view.marks, WORKING_MARK, "processing")


def _show(
    narration: Narration,
    messages: Iterable[str],
    emoji: str,
    status: Literal["processing", "suspended", "active"],
) -> None:
    for ts in messages:
        if (mark := narration.view.marks[ts]).emoji != emoji:
            _react(narration, ts, emoji, shown=True)
            if mark.emoji:
                _react(narration, ts, mark.emoji, shown=False)
            mark.emoji = emoji
    if narration.native_status:
        native = NativeStatus(**narration.address, status=status)
        parcels.put(narration.tx, f"status/{narration.session.id}", native, Urgency.SIGNAL)


def _react(narration: Narration, ts: str, emoji: str, *, shown: bool) -> None:
    reaction = Reaction(channel=narration.thread.channel, ts=ts, emoji=emoji, shown=shown)
    parcels.put(narration.tx, f"reaction/{reaction.channel}/{ts}/{emoji}", reaction, Urgency.SIGNAL)
