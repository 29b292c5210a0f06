"""What one model or agent made of one task."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel

from core.screen.masking import mask
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.verdicts import Verdict
from core.text import without_middle

LONGEST_ENTRY = 20_000


class TranscriptEntry(BaseModel, frozen=True):
    kind: Literal["request", "reply", "call", "result", "error", "service"]
    text: str
    title: str = ""


class Result(BaseModel, frozen=True):
    instance_id: str
    contender: str
    solved: bool
    detail: str
    """What the held-back tests said."""
    failing: tuple[str, ...] = ()
    ending: Literal["done", "failed", "budget"]
    verdict: Verdict | None
    """The service's own, made without the held-back tests."""
    headline: str
    """That verdict as a thread shows it."""
    steps: int
    input_tokens: int
    """Includes the cached ones."""
    cached_tokens: int
    output_tokens: int
    seconds: float
    usd: float | None
    """None if no price is known."""
    unpriced_calls: int = 0
    """Model calls that `usd` leaves out."""

    @property
    def claims_success(self) -> bool | None:
        """None if the service made no claim."""
        return None if self.verdict in (None, Verdict.UNVERIFIED) else self.verdict is not Verdict.FAILED


class Attempted(BaseModel, frozen=True):
    result: Result
    patch: str
    transcript: tuple[TranscriptEntry, ...]


def transcript_of(entries: Iterable[Entry], speaker: str = "") -> Iterator[TranscriptEntry]:
    """`speaker` is a sub-agent's name."""
    for entry in entries:
        for each in _entries_for(entry.event):
            cut = f"{len(each.text) - LONGEST_ENTRY:,} characters are left out."
            text = mask(without_middle(each.text, LONGEST_ENTRY, cut))
            title = mask(": ".join(filter(None, (speaker, each.title))))
            yield TranscriptEntry(kind=each.kind, title=title, text=text)


def _entries_for(event: events.Event) -> Iterator[TranscriptEntry]:
    match event:
        case events.MessageReceived():
            yield TranscriptEntry(kind="request", title="Request", text=event.text)
        case events.ModelReplied(reply=reply):
            if reply.text:
                yield TranscriptEntry(kind="reply", title="Reply", text=reply.text)
            yield from (TranscriptEntry(kind="call", title=c.name, text=c.arguments) for c in reply.calls)
        case events.CallFinished(outcome=events.Outcome.OK):
            yield TranscriptEntry(kind="result", title="Result", text=event.text)
        case events.CallFinished():
            yield TranscriptEntry(kind="error", title=event.outcome.capitalize(), text=event.text)
        case events.AgentTold() | events.Noticed():
            yield TranscriptEntry(kind="service", title="The service", text=event.text)
        case events.Compacted():
            yield TranscriptEntry(kind="service", title="Compacted", text=event.recap)
        case events.ChecksFinished(report=report):
            yield TranscriptEntry(kind="service", title=report.headline, text=report.reason)
        case events.RunEnded():
            yield TranscriptEntry(kind="service", title=f"The run's end: {event.status}", text=event.text)
