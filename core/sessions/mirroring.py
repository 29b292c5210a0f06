"""What people must see of a sub-agent goes into its parent's log too, so that they follow only that."""

from collections.abc import Callable

from core.sessions import events
from core.sessions.events import Event
from core.sessions.subagent_events import SubagentProgressed
from storage.database import Transaction
from storage.work import runs, sessions
from storage.work.runs import Run


def reflection(tx: Transaction, session_id: str, event: Event) -> tuple[Run, Event] | None:
    """The parent's run, and what to add to its log."""
    if not (reflect := _reflector(event)):
        return None
    session = sessions.get(tx, session_id)
    if not (session.parent_id and (root := runs.latest(tx, session.parent_id))):
        return None
    # One that is still stopping may have outlived the run that it worked for.
    is_news = isinstance(event, events.WaitSettled) or not _was_stopped(tx, session_id)
    return (root, reflect(session.title)) if is_news else None


def _reflector(event: Event) -> Callable[[str], Event] | None:
    """Given the sub-agent's name, it makes the parent's event."""
    match event:
        case events.WaitOpened():
            return lambda name: event.model_copy(update={"subagent": name})
        case events.VoteCast() | events.WaitReminded() | events.WaitSettled():
            return lambda _: event
        case events.CallStarted(title=title) | events.Noticed(passing=True, text=title) if title:
            return lambda name: SubagentProgressed(name=name, title=title)
        case events.Noticed(passing=False, text=text):
            return lambda name: events.Noticed(text=f"Sub-agent {name}: {text}")
        case events.OutputSaved(blob=str(), name=file):
            return lambda name: event.model_copy(update={"name": f"{name}/{file}"})
    return None


def _was_stopped(tx: Transaction, session_id: str) -> bool:
    run = runs.latest(tx, session_id)
    return bool(run and run.stopped_by)
