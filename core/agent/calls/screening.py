"""Stops a call that would carry a secret out. No mode, rule or grant bears on this."""

from dataclasses import dataclass

from core.models.transcript import ToolCall
from core.screen.findings import listing
from core.sessions import screening
from core.sessions.events import CallFinished, Event, Outcome
from core.sessions.history import History
from core.text import some_of
from core.tools.tool import Action

IN_COMMITS = " Where a commit has it, amend or redo that commit: a later one doesn't take it out of history."


@dataclass(frozen=True)
class ScreenedOut:
    events: list[Event]
    """They end the call."""


def screened_out(call: ToolCall, action: Action, title: str, history: History) -> ScreenedOut | None:
    if not (findings := screening.standing(history, call.name, action.findings)):
        return None
    found = f"Stopped, and nothing was sent: this holds what looks like a secret.\n{listing(findings)}\n\n"
    advice = f"Take it out, and try again.{IN_COMMITS * any(each.commit for each in findings)}"
    card = screening.news_of(history, call.name, title, findings)
    # A new card lists them, right above.
    briefly = f"Nothing was sent, because of {some_of([each.place for each in findings], 3)}. "
    finished = CallFinished(
        call_id=call.id,
        outcome=Outcome.ERROR,
        text=f"{found}{advice} {screening.NO_DISGUISE}",
        for_people=f"{briefly if card else found}Reply to have me take it out.",
    )
    return ScreenedOut([*card, finished])
