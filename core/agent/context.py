"""Computes the model's conversation from the log. A longer log only ever extends it."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import replace

from core.models.transcript import Image, ToolCall, ToolTurn, Turn, UserTurn
from core.sessions import events
from core.sessions.events import MessageReceived, Outcome, Quotation
from core.sessions.log import Entry
from storage.runs import RunStatus

NEVER_RAN = "Not run: the run ended first."
CUT_SHORT = "The run ended while this call was running. It may have done all, part or none of its work."
SET_ASIDE = "[Left out: handling this crashed the service repeatedly.]"


class _Builder:
    def __init__(self, inputs_path: str, images: Mapping[str, Image]) -> None:
        self._inputs_path, self._images = inputs_path, images
        self._turns: list[Turn] = []
        self._results: dict[str, ToolTurn] = {}
        self._order: events.OrderPlaced | None = None
        self._unread: list[tuple[int, UserTurn]] = []

    def add(self, entry: Entry) -> None:
        match event := entry.event:
            case events.MessageReceived():
                self._unread.append((entry.seq, self._message(event)))
            case events.AgentTold():
                self._unread.append((entry.seq, replace(_from_service(event.text), images=event.images)))
            case events.CheckoutRebuilt():
                self._unread.append((entry.seq, _from_service(event.text)))
            case events.RunEnded(status=RunStatus.CANCELLED):
                self._unread.append((entry.seq, _from_service("Someone stopped the work at this point.")))
            case events.ModelReplied():
                self.flush(through_seq=event.saw_seq)
                self._turns.append(event.reply)
                self._results = {call.id: ToolTurn(call, NEVER_RAN, True) for call in event.reply.calls}
            case events.RunOpened():
                self._order = event.order
            case events.CallFinished() if order := self._order:
                called = f"{order.actor.name} called {order.call.name} with {order.call.arguments}."
                self._unread.append((entry.seq, _from_service(f"{called} Result: {event.text}")))
            case events.CallStarted() if not self._order:
                self._set_result(event.call_id, CUT_SHORT, is_error=True)
            case events.CallFinished():
                self._set_result(event.call_id, event.text, is_error=event.outcome is not Outcome.OK)
                self._results[event.call_id] = replace(self._results[event.call_id], images=event.images)
            case events.InputSetAside(through_seq=last):
                self._unread = [
                    (seq, UserTurn(SET_ASIDE) if seq <= last else turn) for seq, turn in self._unread
                ]
                for call_id in self._results:
                    self._set_result(call_id, SET_ASIDE, is_error=True)

    def flush(self, through_seq: float) -> list[Turn]:
        """Results come first, in the model's order: nothing may part a call from its result."""
        self._turns += [*self._results.values(), *(turn for seq, turn in self._unread if seq <= through_seq)]
        self._results, self._unread = {}, [(seq, turn) for seq, turn in self._unread if seq > through_seq]
        return self._turns

    def _set_result(self, call_id: str, text: str, *, is_error: bool) -> None:
        call: ToolCall = self._results[call_id].call
        self._results[call_id] = ToolTurn(call, text, is_error)

    def _message(self, message: MessageReceived) -> UserTurn:
        parts = [_quote(quotation) for quotation in message.quotations]
        parts.append(f"{message.actor.name}: {message.text}")
        parts += [f"[Attached: {self._inputs_path}/{attached.name}]" for attached in message.attachments]
        parts += [f"[Threadsmith: {caveat}]" for caveat in message.caveats]
        images = [self._images[a.name] for a in message.attachments if a.name in self._images]
        return UserTurn("\n".join(parts), images)


def _from_service(text: str) -> UserTurn:
    return UserTurn(f"[Threadsmith: {text}]")


def _quote(quotation: Quotation) -> str:
    # Every line is marked, so that no quoted text can end the quotation and pass for a request.
    lines = "\n".join(f"> {line}" for line in quotation.text.splitlines())
    return f'<quoted from="{html.escape(" ".join(quotation.source.split()))}">\n{lines}\n</quoted>'


def build_turns(entries: Iterable[Entry], inputs_path: str, images: Mapping[str, Image]) -> list[Turn]:
    builder = _Builder(inputs_path, images)
    for entry in entries:
        builder.add(entry)
    return builder.flush(through_seq=float("inf"))
