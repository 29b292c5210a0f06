"""The events that a timeline shows as one line."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.chat.masking import mask
from bot.chat.present import wording
from bot.chat.present.verdicts import defused
from core.artifacts.events import ArtifactChanged
from core.policy.grants import Grant
from core.sessions import events
from core.sessions.events import (
    BranchAdopted,
    ChangedTestsAccepted,
    ChangedTestsRefused,
    ChangedTestsVoted,
    ChecksStarted,
    Compacted,
    Described,
    HostAllowed,
    Pushed,
    ReworkRequested,
    SetupAccepted,
    SetupDropped,
    Shortened,
    SourceSummarised,
    SubagentEnded,
    SubagentReported,
    SubagentStarted,
)
from core.sessions.needs import Approval, MoreBudget, Question
from core.sessions.verbs.conversation import title_of
from storage.work.runs import RunStatus
from storage.work.waits import WaitStatus

LONGEST_SUBJECT = 200
_ENDINGS = {
    RunStatus.DONE: ("reported", "good"),
    RunStatus.FAILED: ("failed", "bad"),
    RunStatus.CANCELLED: ("was stopped", "warn"),
}


@dataclass(frozen=True)
class Note:
    text: str
    tone: str = ""
    path: str = ""
    """A page of the console that has more."""
    url: str | None = None
    more: str = ""
    """Markdown that the line unfolds to."""


def note_on(event: events.Event, waits: Mapping[str, events.WaitOpened]) -> Note | None:
    match event:
        case events.Noticed() | events.CheckoutRebuilt():
            return Note(event.text)
        case events.SessionPrepared():
            return Note(f"Checked out {event.branch} at {event.commit[:10]}")
        case events.DirectCallQueued():
            return Note(f"{event.actor.name} asked for {event.call.name.replace('_', ' ')}")
        case events.ChoiceChanged():
            return Note(f"{event.actor.name} set the {event.setting} to {event.value}")
        case events.DecisionRefused():
            return Note(f"{event.actor.name} tried to decide, but may not", "warn")
        case events.WaitSettled() if opened := waits.get(event.wait_id):
            return _settled(opened, event)
        case events.GrantChanged(grant=grant):
            return Note(f"Grant {event.change} by {event.actor.name}: {covered(grant)}")
        case SetupAccepted():
            return Note(f"{event.actor.name} accepted a setup for the whole project", "good")
        case SetupDropped():
            return Note(f"{event.actor.name} dropped the project's accepted setup", "warn")
        case ChangedTestsRefused():
            return Note(
                f"{event.actor.name} tried to accept changed tests, and was refused",
                "warn",
                more=event.reason,
            )
        case ChangedTestsVoted():
            return Note(f"{event.actor.name} voted to accept the test changes")
        case ChangedTestsAccepted():
            return Note(f"{' and '.join(voter.name for voter in event.by)} accepted the test changes", "good")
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
            ending, tone = _ENDINGS[event.status]
            return Note(f"Sub-agent {event.name} {ending}", tone, more=defused(event.text))
        case SubagentReported(adopted=bool(adopted)):
            return Note(f"The change of {event.name} was {'adopted' if adopted else 'left out'}")
        case Shortened(masked=True):
            return Note("Old tool output was taken out of what the model sees, to make room")
        case Compacted():
            return Note("The model sees a summary in place of the earlier conversation", more=event.summary)
        case events.Forked(source=source):
            return Note(f"Forked from “{source.title}”", path=f"/sessions/{source.session_id}")
        case SourceSummarised():
            return Note(f"Summary of “{event.source.title}”", more=event.text)
        case Described():
            return Note(f"Described the change as “{event.title}”", more=event.body)
        case BranchAdopted():
            return Note(f"Working on {event.destination.branch}", url=event.destination.url)
        case Pushed(destination=to):
            verb = ("Opened" if event.is_new else "Updated") if to.number else "Pushed"
            return Note(f"{verb} {to.number or to.branch}: {event.title} {event.note}", "good", url=to.url)
        case _:
            return None


def covered(grant: Grant) -> str:
    return wording.covered(grant)


def _settled(opened: events.WaitOpened, event: events.WaitSettled) -> Note:
    match need := opened.need:
        case Approval():
            subject = title_of(mask(need.intent.command or need.title), LONGEST_SUBJECT)
        case Question():
            subject = need.text
        case MoreBudget():
            subject = f"going on past {need.limit}"
    by = f" by {', '.join(actor.name for actor in event.by)}" if event.by else ""
    tone = "good" if event.outcome in (WaitStatus.APPROVED, WaitStatus.ANSWERED) else "warn"
    return Note(f"{event.outcome.capitalize()}{by}: {subject}" + (event.note and f" → {event.note}"), tone)
