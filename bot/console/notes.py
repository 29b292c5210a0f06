"""The events that a timeline shows as one line."""

from collections.abc import Mapping
from dataclasses import dataclass

from core.artifacts.events import ArtifactChanged
from core.sessions import events
from core.sessions.hosts import HostAllowed
from core.sessions.needs import Approval, MoreBudget, Question
from core.sessions.pull_events import BranchAdopted, Destination, Pushed
from core.sessions.subagent_events import SubagentEnded, SubagentReported, SubagentStarted
from core.sessions.verdicts import ChecksStarted, ReworkRequested
from storage.waits import WaitStatus


@dataclass(frozen=True)
class Note:
    text: str
    tone: str = ""
    path: str = ""
    """A page of the console that has more."""
    url: str | None = None


def note_on(event: events.Event, waits: Mapping[str, events.WaitOpened]) -> Note | None:
    match event:
        case events.Noticed() | events.CheckoutRebuilt():
            return Note(event.text)
        case events.SessionPrepared():
            return Note(f"Checked out {event.branch} at {event.commit[:10]}")
        case events.OrderPlaced():
            return Note(f"{event.actor.name} asked for {event.call.name.replace('_', ' ')}")
        case events.ChoiceChanged():
            return Note(f"{event.actor.name} set the {event.setting} to {event.value}")
        case events.DecisionRefused():
            return Note(f"{event.actor.name} tried to decide, but may not", "warn")
        case events.WaitSettled() if opened := waits.get(event.wait_id):
            return _settled(opened, event)
        case events.GrantChanged(grant=grant):
            scope = grant.host or grant.prefix or f"{grant.effect}s"
            return Note(f"Grant {event.change} by {event.actor.name}: {scope}")
        case HostAllowed():
            return Note(f"This run may reach {event.host}")
        case ChecksStarted():
            return Note(f"Checks, round {event.round}: {', '.join(event.names)}")
        case ReworkRequested():
            return Note(f"Round {event.round} failed and went back to the agent: {event.cause}", "bad")
        case events.OutputSaved(blob=str(blob)):
            return Note(f"Saved {event.name}", path=f"/artifacts/{blob}")
        case events.OutputSaved():
            return Note(f"{event.name} is too much to keep here. It stays in the output folder.", "warn")
        case ArtifactChanged():
            return Note(f"{event.name}: {event.change}", path=f"/artifacts/{event.artifact_id}")
        case SubagentStarted():
            return Note(f"Sub-agent {event.assignment.name} started", path=f"/sessions/{event.session_id}")
        case SubagentEnded():
            return Note(
                f"Sub-agent {event.name}: {event.status}", "good" if event.status == "done" else "warn"
            )
        case SubagentReported(adopted=bool(adopted)):
            return Note(f"The change of {event.name} was {'adopted' if adopted else 'left out'}")
        case BranchAdopted():
            return Note(f"Working on {_named(event.destination)}", url=event.destination.url)
        case Pushed(destination=to):
            verb = ("Opened" if event.is_new else "Updated") if to.number else "Pushed"
            return Note(f"{verb} {_named(to)}: {event.title} {event.note}", "good", url=to.url)
        case _:
            return None


def _settled(opened: events.WaitOpened, event: events.WaitSettled) -> Note:
    match need := opened.need:
        case Approval():
            subject = need.intent.command or need.title
        case Question():
            subject = need.text
        case MoreBudget():
            subject = f"going on past {need.limit}"
    by = f" by {', '.join(actor.name for actor in event.by)}" if event.by else ""
    tone = "good" if event.outcome in (WaitStatus.APPROVED, WaitStatus.ANSWERED) else "warn"
    return Note(f"{event.outcome.capitalize()}{by}: {subject}" + (event.note and f" → {event.note}"), tone)


def _named(to: Destination) -> str:
    return f"pull request #{to.number}" if to.number else f"the branch {to.branch}"
