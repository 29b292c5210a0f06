"""Keeps personal notes out of summaries and forks, which go on into other people's runs."""

from collections.abc import Sequence

from core.models.transcript import ToolCall
from core.sessions.events import ModelReplied, Passage
from core.sessions.history import History

MEMORY = "memory"


def discreet(passages: Sequence[Passage], history: History) -> Sequence[Passage]:
    """Once notes were used: without what the model saved, or said only to itself."""
    if any(call.name == MEMORY for each in history.all(ModelReplied) for call in each.reply.calls):
        return [_discreet(passage) for passage in passages]
    return passages


def _discreet(passage: Passage) -> Passage:
    if not (reply := passage.reply):
        return passage.model_copy(update={"call": passage.call and _emptied(passage.call)})
    calls = tuple(map(_emptied, reply.calls))
    # With no maker it is sent as another model's reply is, which needs no reasoning.
    unseen = {"model": "", "opaque": None, "calls": calls, "text": "" if calls else reply.text}
    return passage.model_copy(update={"reply": reply.model_copy(update=unseen)})


def _emptied(call: ToolCall) -> ToolCall:
    return call.model_copy(update={"arguments": "{}"}) if call.name == MEMORY else call
