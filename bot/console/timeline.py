"""A stretch of a session's log as the things that its page shows."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from bot.chat.present.verdicts import defused
from bot.console.notes import Note, note_on
from core.memory import privacy
from core.models.storable import storable
from core.models.transcript import ToolCall
from core.sessions import events
from core.sessions.events import SetupProved
from core.sessions.log import Entry
from storage.work.events import StoredEvent

MARGIN_EVENTS = 60


@dataclass
class Call:
    asked: ToolCall | None = None
    started: events.CallStarted | None = None
    finished: events.CallFinished | None = None
    output_seq: int = 0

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
class Speech:
    text: str


@dataclass(frozen=True)
class Result:
    ended: events.RunEnded
    answer: str
    """Empty if the agent's last words above have said it."""


@dataclass(frozen=True)
class Item:
    entry: Entry
    shown: events.MessageReceived | SetupProved | Speech | Call | Note | Result

    @property
    def macro(self) -> str:
        return type(self.shown).__name__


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


def items_of(entries: list[Entry], page: range) -> list[Item]:
    """`entries` reach beyond the page, so that a call at its edge has its arguments and its output."""
    return [item for item in _items(entries, page) if item.entry.seq in page]


def _items(entries: list[Entry], page: range) -> Iterator[Item]:
    calls, last_words = calls_in(entries), ""
    placed: dict[str, int] = {}
    subjects: dict[str, events.WaitOpened] = {}
    verdicts = {
        each.run_id: each.event.verdict for each in entries if isinstance(each.event, events.RunEnded)
    }
    for entry in entries:
        match event := entry.event:
            case events.MessageReceived() | SetupProved():
                yield Item(entry, event)
            case events.ModelReplied(reply=reply) if reply.text.strip():
                last_words = reply.text.strip()
                yield Item(entry, Speech(defused(last_words, verdicts.get(entry.run_id))))
            case events.CallStarted() | events.CallFinished() if event.call_id not in placed:
                placed[event.call_id] = entry.seq
                yield Item(entry, calls[event.call_id])
            case events.CallFinished() if placed[event.call_id] < page.start <= entry.seq - MARGIN_EVENTS:
                # The page on which it started doesn't reach as far as its output.
                yield Item(entry, calls[event.call_id])
            case events.RunEnded():
                answer = defused(event.text, event.verdict) if event.spent.steps else event.text
                yield Item(entry, Result(event, "" if event.text.strip() == last_words else answer))
                last_words = ""
            case events.WaitOpened():
                subjects[event.wait_id] = event
            case _ if note := note_on(event, subjects):
                yield Item(entry, note)


def calls_in(entries: list[Entry]) -> dict[str, Call]:
    calls: dict[str, Call] = {}
    for entry in entries:
        match event := entry.event:
            case events.ModelReplied():
                calls |= {asked.id: Call(asked) for asked in event.reply.calls}
            case events.RunOpened(order=events.DirectCallQueued(call=asked)):
                calls[asked.id] = Call(asked)
            case events.CallStarted():
                calls.setdefault(event.call_id, Call()).started = event
            case events.CallFinished():
                call = calls.setdefault(event.call_id, Call())
                call.finished, call.output_seq = event, entry.seq
    return calls


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return storable(text)
