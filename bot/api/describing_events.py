"""The log's events in their public shape. Only what is named here leaves the service."""

from typing import Any

from bot.api.describing import answer_of, describe_need, describe_report, describe_verdict
from bot.api.event_payloads import AnyEvent, Event
from core.artifacts.events import ArtifactChanged
from core.memory import privacy
from core.sessions import events
from core.sessions.events import (
    ChangedTestsAccepted,
    ChangedTestsVoted,
    ChecksFinished,
    ChecksStarted,
    Pushed,
    ReworkRequested,
    SubagentProgressed,
)
from core.sessions.log import Entry


def describe_event(session_id: str, entry: Entry) -> AnyEvent | None:
    """None for one that is the service's own business."""
    if (own := _own_fields(session_id, entry)) is None:
        return None
    stamp = {"id": entry.seq, "session_id": session_id, "run_id": entry.run_id, "at": entry.at}
    return Event.model_validate({"type": entry.event.kind} | own | stamp).root


def _own_fields(session_id: str, entry: Entry) -> dict[str, Any] | None:
    match event := entry.event:
        case (
            events.MessageReceived()
            | events.RunOpened()
            | events.RunQueued()
            | events.RunAdmitted()
            | events.CallFinished()
            | events.VoteCast()
            | events.WaitSettled()
            | ChecksStarted()
            | ChangedTestsVoted()
            | ArtifactChanged()
        ):
            # The public model keeps only its own fields of these.
            return event.model_dump(mode="json")
        case ChecksFinished():
            return {"report": describe_report(event.report)}
        case ChangedTestsAccepted():
            return {"changes_id": event.changes.id, "by": [voter.model_dump() for voter in event.by]}
        case events.ModelReplied():
            reply = privacy.screened(event.reply, reader=None)
            calls = [{"id": call.id, "tool": call.name, "arguments": call.arguments} for call in reply.calls]
            return {"type": "reply", "text": reply.text, "calls": calls}
        case events.CallStarted():
            return {"call_id": event.call_id, "tool": event.intent.tool, "title": event.title}
        case events.TodosChanged():
            return event.model_dump(mode="json") | {"type": "todos"}
        case events.Noticed() | events.CheckoutRebuilt():
            return {"type": "notice", "text": event.text}
        case SubagentProgressed():
            return {"type": "notice", "text": f"{event.name}: {event.title}"}
        case ReworkRequested():
            return {"type": "notice", "text": f"Rework {event.round} of {event.most_rounds}: {event.cause}"}
        case events.WaitOpened() if asked := describe_need(event.need):
            place = {"id": event.wait_id, "session_id": session_id, "run_id": entry.run_id}
            state = {"status": "pending", "created_at": entry.at, "expires_at": event.expires_at}
            return {"wait": asked | place | state}
        case Pushed(destination=to):
            return {"branch": to.branch, "commit": event.commit, "url": to.url}
        case events.RunEnded():
            files = [change.path for change in event.changes]
            outcome = {"status": event.status, **describe_verdict(event.checks)}
            return outcome | {"answer": answer_of(event), "changed_files": files}
    return None
