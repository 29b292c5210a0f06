"""What people and the service say in a session."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from core.event import Event
from core.models.transcript import StoredImage, ToolCall
from core.policy.actors import Actor
from core.text import quote

EARLIER_IN_THREAD = ", earlier in this thread"
"""How the source of a quotation ends if it is a message of the thread, and nothing that was forwarded."""
DELETED = "[This message was deleted.]"


Side = Literal["old", "new"]


class CommentedLines(BaseModel, frozen=True):
    """The lines that one comment of a review is about."""

    path: str
    side: Side
    first: int
    """0 for the whole file."""
    last: int
    tree: str
    offsets: tuple[int, int, int]
    """In the message's text, the only copy of the comment: its heading's start, its start, and its end."""
    project: str | None = None
    """Set for a companion's file."""

    @property
    def in_words(self) -> str:
        """What follows the file's name."""
        within = f"in {self.project}, " if self.project else ""
        return within + line_numbers(self.first, self.last) + ", before the change" * (self.side == "old")


def line_numbers(first: int, last: int) -> str:
    if not first:
        return "the whole file"
    return f"line {first}" if first == last else f"lines {first}-{last}"


@dataclass(frozen=True)
class SentComment:
    lines: CommentedLines
    code: str
    text: str


class Quotation(BaseModel, frozen=True):
    """Someone else's words that came with a message. They are data, never a request."""

    source: str
    text: str
    origin: str | None = None
    """The chat's message that it is, or came in, by a name that no other has. It is erased with that."""
    author: str | None = None
    """The id of whoever wrote that message."""
    is_message: bool = False
    """It is that whole message, from outside the thread, and so follows its edits."""
    lines: CommentedLines | None = None
    """Set if it is code that the message comments on."""


class Attachment(BaseModel, frozen=True):
    name: str
    """Within the session's inputs folder."""
    media_type: str
    origin: str | None = None
    """As for a quotation."""
    author: str | None = None
    file: str | None = None
    """The front end's own id of it."""


class MessageReceived(Event, frozen=True):
    kind: Literal["message"] = "message"
    actor: Actor
    text: str
    quotations: tuple[Quotation, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    caveats: tuple[str, ...] = ()
    """What could not be brought along. Both the agent and the people are told."""
    origin: str | None = None
    """The front end's own name for the message."""
    source: str | None = None
    """As a quotation's `origin`: a name that also holds when the thread moves."""
    is_from_button: bool = False
    is_correction: bool = False
    """It repeats an earlier request with the same `source`, which its author has edited."""

    @property
    def comments(self) -> list[SentComment]:
        """If it is a review."""
        return [
            SentComment(each.lines, each.text, self.text[slice(*each.lines.offsets[1:])])
            for each in self.quotations
            if each.lines
        ]

    @property
    def summary(self) -> str:
        """What it says besides its comments."""
        return (
            self.text[: comments[0].lines.offsets[0]].rstrip() if (comments := self.comments) else self.text
        )


class ChatRead(Event, frozen=True):
    """What the `chat` tool read. Its result is made from this, so that each message can be erased from it."""

    kind: Literal["chat_read"] = "chat_read"
    call_id: str = ""
    heading: str
    quotations: tuple[Quotation, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    caveats: tuple[str, ...] = ()
    folder: str = ""
    """Where the agent finds the attachments."""

    def as_result(self) -> str:
        said = [quote(each.source, each.text) for each in self.quotations] or ["[No messages.]"]
        attached = (f"[Attached: {self.folder}/{each.name}]" for each in self.attachments)
        return "\n".join([f"[{self.heading}]", *said, *attached, *(f"[{each}]" for each in self.caveats)])


ErasureCause = Literal["deleted", "edited", "forgotten"]


class Erased(Event, frozen=True):
    """Earlier events were rewritten without someone's words, and chained anew. See `core.erasing`."""

    kind: Literal["erased"] = "erased"
    by: str
    """An actor's id. For a message that was deleted, its author's: no chat says who deleted it."""
    cause: ErasureCause
    events: tuple[int, ...]
    """The numbers of all that changed."""


class DirectCallQueued(Event, frozen=True):
    """A person asked for one tool call by name. It gets a run of its own, with no model in it.

    Stored names call a direct call an "order": this `kind`, `RunOpened.order`, `RunEnded.was_order`, and the
    columns `runs.is_order` and `sessions.ordered_seq`.
    """

    kind: Literal["order_placed"] = "order_placed"
    actor: Actor
    call: ToolCall
    basis: str = ""
    """What they were looking at. If the call would act on just that, asking counts as their approval."""


class InputSetAside(Event, frozen=True):
    kind: Literal["input_set_aside"] = "input_set_aside"
    through_seq: int


class ChoiceChanged(Event, frozen=True):
    kind: Literal["choice_changed"] = "choice_changed"
    actor: Actor
    setting: Literal["mode", "model", "visibility"]
    value: str


class Noticed(Event, frozen=True):
    """Something for people to know that is no part of the conversation with the model."""

    kind: Literal["noticed"] = "noticed"
    text: str
    passing: bool = False
    """True of the moment only, like a retry."""


class AgentTold(Event, frozen=True):
    """Something that the service tells the model at its next step."""

    kind: Literal["agent_told"] = "agent_told"
    text: str
    images: tuple[StoredImage, ...] = ()
