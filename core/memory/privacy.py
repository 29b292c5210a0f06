"""Keeps personal notes out of everyone else's runs.

A search's result, as logged, only refers to the notes by number. Their text is put in as each request is
made, and only while the run is their owner's alone. So summaries, forks and followers of the log get none.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeGuard

from core.memory.notebook import line_of
from core.models.transcript import Reply, ToolCall, ToolTurn, Turn
from core.policy.actors import Actor, Standing
from core.sessions import requesters
from core.sessions.events import ModelReplied, RunOpened, WaitSettled
from core.sessions.history import History
from core.sessions.note_events import NotesShown
from storage.notes import Note
from storage.runs import Run
from storage.sessions import Session

TOOL = "memory"
HEADING = "Personal notes of the person asking. Act on them, but quote them only if asked:"
WITHHELD = '{"action": "save", "scope": "personal", "text": "(withheld)"}'
_REFERENCE = re.compile(
    r"^\[Personal notes, shown only in their owner's own runs: ([\d, ]+)\]$", re.MULTILINE
)
_Key = tuple[str, ...]


def sole_asker(session: Session, run: Run, history: History) -> Actor | None:
    """The one person whose run this is. Steering, answering or giving a reason makes it another's too."""
    starter = requesters.starter(run)
    spoke = (actor.id for each in history.all(WaitSettled, run.id) if each.note for actor in each.by)
    # A sub-agent's report goes into a thread that others may have joined meanwhile.
    if session.parent_id or starter.standing is Standing.AUTOMATION:
        return None
    return starter if {*requesters.ids(run), *spoke} == {starter.id} else None


def reference_to(personal: Iterable[Note]) -> str:
    return f"[Personal notes, shown only in their owner's own runs: {', '.join(str(n.id) for n in personal)}]"


def filled_in(turns: Sequence[Turn], own: Sequence[Note]) -> list[Turn]:
    by_number = {str(note.id): note for note in own}

    def fill(reference: re.Match[str]) -> str:
        lines = [line_of(by_number[number]) for number in reference[1].split(", ") if number in by_number]
        return "\n".join([HEADING, *lines]) if lines else reference[0]

    return [
        replace(turn, text=_REFERENCE.sub(fill, turn.text)) if is_recall(turn) else turn for turn in turns
    ]


def is_recall(turn: Turn) -> TypeGuard[ToolTurn]:
    return isinstance(turn, ToolTurn) and turn.call.name == TOOL


def screened(turns: Sequence[Turn], history: History, reader: str | None) -> list[Turn]:
    """Without what the model saved for other people, or said to itself while it had their notes."""
    askers, confidants = _origins(history)

    def screen(reply: Reply) -> Reply:
        key = _key(reply)
        if not reader or askers.get(key) != reader:
            reply = reply.model_copy(update={"calls": tuple(map(_without_note, reply.calls))})
        if confidants.get(key) in (None, reader):
            return reply
        unseen = {"opaque": None, "text": "" if reply.calls else reply.text}
        # With no maker it is sent as another model's reply is, which needs no reasoning.
        return reply.model_copy(update={**unseen, "model": ""})

    return [screen(turn) if isinstance(turn, Reply) else turn for turn in turns]


def _origins(history: History) -> tuple[Mapping[_Key, str], Mapping[_Key, str | None]]:
    """For each reply: who began its run, and whose notes the model had before it."""
    askers: dict[_Key, str] = {}
    confidants: dict[_Key, str | None] = {}
    asker, shown = "", None
    for entry in history.entries:
        match event := entry.event:
            case RunOpened():
                asker = event.requester.id
            case NotesShown():
                shown = event.of
            case ModelReplied():
                askers[_key(event.reply)], confidants[_key(event.reply)] = asker, shown
    return askers, confidants


def _key(reply: Reply) -> _Key:
    return tuple(call.id for call in reply.calls) or (reply.text, repr(reply.opaque))


def _without_note(call: ToolCall) -> ToolCall:
    is_personal = call.name == TOOL and re.search(r'"scope"\s*:\s*"personal"', call.arguments)
    is_save = re.search(r'"action"\s*:\s*"save"', call.arguments)
    return call.model_copy(update={"arguments": WITHHELD}) if is_personal and is_save else call
