"""A stretch of a session's log as the things that its page shows.

The transcript is the console's own: what people and the model wrote, and the tool calls.
All else comes from the presenters, as in a chat.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from bot.chat.message import Message
from bot.chat.present.presenter import Shown, Where
from bot.chat.present.verdicts import without_headlines
from bot.console.message_html import shown_parts
from core.memory import privacy
from core.models.storable import storable
from core.models.transcript import ToolCall
from core.sessions import events
from core.sessions.log import Entry
from storage.work.events import StoredEvent
from storage.work.runs import RunStatus

MARGIN_EVENTS = 60


@dataclass
class CallItem:
    asked: ToolCall | None = None
    started: events.CallStarted | None = None
    finished: events.CallFinished | None = None
    output_seq: int = 0
    run_ended: RunStatus | None = None
    """A run can end without a result for it."""

    @property
    def outcome(self) -> str | None:
        """None while it runs."""
        if self.finished:
            return self.finished.cut_short or self.finished.outcome
        if not self.run_ended:
            return None
        return (
            events.CutShort.STOPPED if self.run_ended is RunStatus.CANCELLED else events.Outcome.INTERRUPTED
        )

    @property
    def tool(self) -> str:
        return self.asked.name if self.asked else self.started.intent.tool if self.started else "tool"

    @property
    def subject(self) -> str:
        if self.started and "pattern" not in self.arguments:
            return self.started.intent.command or self.started.intent.path or self.started.title
        return self.arguments.get("pattern") or next(iter(self.arguments.values()), "")

    @property
    def arguments(self) -> dict[str, str]:
        if not self.asked:
            return {}
        try:
            given = dict(json.loads(self.asked.arguments))
        except (ValueError, TypeError, RecursionError):
            return {"arguments": self.asked.arguments}
        return {str(name): _as_text(value) for name, value in given.items()}


@dataclass(frozen=True)
class ModelText:
    text: str


@dataclass(frozen=True)
class TimelineItem:
    entry: Entry
    shown: events.MessageReceived | ModelText | CallItem | Message
    key: str = ""
    """A presenter's."""

    @property
    def macro(self) -> str:
        return type(self.shown).__name__

    @property
    def html_id(self) -> str:
        return self.key or f"e{self.entry.seq}"


def entries_of(rows: Iterable[StoredEvent]) -> list[Entry]:
    """A kind that only a newer version knows is left out."""
    return [
        Entry(row.seq, row.run_id, row.at, _screened(model.model_validate_json(row.data)))  # type: ignore[arg-type]
        for row in rows
        if (model := events.BY_KIND.get(row.kind))
    ]


def _screened(event: BaseModel) -> BaseModel:
    if isinstance(event, events.ModelReplied):
        return event.model_copy(update={"reply": privacy.screened(event.reply, reader=None)})
    return event


def items_of(
    entries: list[Entry], page: range, present: Callable[[Entry], list[Shown]]
) -> list[TimelineItem]:
    """`entries` reach beyond the page, so that a call at its edge has its arguments and its output."""
    items = sorted(
        [*_transcript(entries, page), *_presented(entries, present)], key=lambda item: item.entry.seq
    )
    return [item for item in items if item.entry.seq in page]


def _presented(entries: list[Entry], present: Callable[[Entry], list[Shown]]) -> Iterable[TimelineItem]:
    """The latest message of each key, where the key first showed. A card shows where it was settled."""
    items: dict[str, TimelineItem] = {}
    for entry in entries:
        for shown in present(entry):
            if shown.where is Where.CHAT or not any(shown_parts(shown.message.parts)):
                continue
            earlier = None if shown.message.is_folded else items.get(shown.key)
            items[shown.key] = TimelineItem(earlier.entry if earlier else entry, shown.message, shown.key)
    return items.values()


def _transcript(entries: list[Entry], page: range) -> Iterator[TimelineItem]:
    calls, answers = calls_in(entries), _answers(entries)
    placed: dict[str, int] = {}
    verdicts = {
        each.run_id: each.event.verdict for each in entries if isinstance(each.event, events.RunEnded)
    }
    for entry in entries:
        match event := entry.event:
            case events.MessageReceived():
                yield TimelineItem(entry, event)
            case events.ModelReplied(reply=reply) if reply.text.strip() and entry.seq not in answers:
                yield TimelineItem(
                    entry, ModelText(without_headlines(reply.text.strip(), verdicts.get(entry.run_id)))
                )
            case events.CallStarted() | events.CallFinished() if event.call_id not in placed:
                placed[event.call_id] = entry.seq
                yield TimelineItem(entry, calls[event.call_id])
            case events.CallFinished() if placed[event.call_id] < page.start <= entry.seq - MARGIN_EVENTS:
                # The page on which it started doesn't reach as far as its output.
                yield TimelineItem(entry, calls[event.call_id])


def _answers(entries: list[Entry]) -> set[int]:
    """The model's replies that a result shows as its answer."""
    found, last_seq, last_words = set(), 0, ""
    for entry in entries:
        match event := entry.event:
            case events.ModelReplied(reply=reply) if reply.text.strip():
                last_seq, last_words = entry.seq, reply.text.strip()
            case events.RunEnded(status=RunStatus.DONE) if event.text.strip() == last_words:
                found.add(last_seq)
    return found


def calls_in(entries: list[Entry]) -> dict[str, CallItem]:
    calls: dict[str, CallItem] = {}
    for entry in entries:
        match event := entry.event:
            case events.ModelReplied():
                calls |= {asked.id: CallItem(asked) for asked in event.reply.calls}
            case events.RunOpened(order=events.DirectCallQueued(call=asked)):
                calls[asked.id] = CallItem(asked)
            case events.CallStarted():
                calls.setdefault(event.call_id, CallItem()).started = event
            case events.CallFinished():
                call = calls.setdefault(event.call_id, CallItem())
                call.finished, call.output_seq = event, entry.seq
            case events.RunEnded():
                for call in calls.values():
                    call.run_ended = call.run_ended or event.status
    return calls


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return storable(text)
