"""The one message that shows what a run is doing."""

from enum import StrEnum

from pydantic import BaseModel

from bot.slack.outbound.parcels import Block, Content
from bot.slack.views import blocks, wording
from bot.slack.views.blocks import Press
from core.sessions.events import RunEnded, Todo, TodoStatus
from core.sessions.verdicts import Cause, Verdict
from storage.work.runs import RunStatus

RECENT_CALLS = 4
MOST_SUBAGENTS = 10
_TODO_MARKS = {TodoStatus.PENDING: "☐", TodoStatus.IN_PROGRESS: "▶", TodoStatus.DONE: "☑"}
_ENDINGS = {RunStatus.DONE: "Done", RunStatus.FAILED: "Failed", RunStatus.CANCELLED: "Stopped"}
# Not the verdicts' own words, which only a result has.
_JUDGED = {
    Verdict.PASSED: "Done",
    Verdict.FAILED: "Ended with failing checks",
    Verdict.NO_NEW_FAILURES: "Ended with old failures",
    Verdict.UNVERIFIED: "Ended unverified",
}


class Phase(StrEnum):
    QUEUED = "queued"
    WORKING = "working"
    WAITING = "waiting"
    DELEGATING = "delegating"


_HEADLINES = {
    Phase.QUEUED: "Queued for {project}: it starts as soon as another run frees a slot.",
    Phase.WORKING: "Working on {project}…",
    Phase.WAITING: "Waiting for a person, in {project}.",
    Phase.DELEGATING: "Waiting for sub-agents, in {project}…",
}


class Progress(BaseModel):
    run_id: str
    project: str
    phase: Phase = Phase.WORKING
    calls: list[str] = []
    todos: tuple[Todo, ...] = ()
    aside: str = ""
    is_hushed: bool = False
    """An order is usually over at once, so it shows only when there is something to wait for."""
    stage: str = ""
    """The round of checks, or of rework."""
    subagents: dict[str, str] = {}
    """By name, what each is doing."""


def active(progress: Progress) -> Content:
    headline = _HEADLINES[progress.phase].format(project=progress.project)
    shown = [blocks.section(blocks.safe(headline)), *_checklist(progress)]
    if progress.stage:
        shown.append(blocks.section(blocks.safe(progress.stage)))
    if progress.calls and progress.phase is Phase.WORKING:
        shown.append(
            blocks.lines([blocks.leaf("› "), blocks.leaf(title, "code")] for title in progress.calls)
        )
    if progress.subagents:
        states = progress.subagents.items()
        shown.append(
            blocks.lines([blocks.leaf(name, "bold"), blocks.leaf(f" · {now}")] for name, now in states)
        )
    if progress.aside:
        shown.append(blocks.context(blocks.safe(progress.aside)))
    stop = blocks.actions([blocks.button("Stop", Press.STOP, progress.run_id)])
    return Content(text=blocks.safe(headline), blocks=(*shown, stop), plain=headline)


def ended(progress: Progress, event: RunEnded) -> Content:
    judged = event.status is RunStatus.DONE and event.verdict
    ending = _JUDGED[judged] if judged else _ENDINGS[event.status]
    if judged and event.checks and event.checks.why_unverified is Cause.TESTS_CHANGED:
        ending = "Ended with changed tests"
    summary = f"{ending} · {progress.project} · {wording.spent(event.spent)}"
    # A list of ticks above a verdict short of passed would be the agent's "all fixed".
    checklist = _checklist(progress) if event.verdict in (None, Verdict.PASSED) else []
    return Content(
        text=blocks.safe(summary),
        blocks=(*checklist, blocks.context(blocks.safe(summary))),
        plain=summary,
    )


def _checklist(progress: Progress) -> list[Block]:
    rows = [
        [blocks.leaf(f"{_TODO_MARKS[todo.status]} {blocks.one_line(todo.text)}")] for todo in progress.todos
    ]
    return [blocks.lines(rows)] if rows else []
