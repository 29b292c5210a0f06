"""What the model is shown: compactions, and what a fork or a merge starts from."""

from typing import Literal

from pydantic import BaseModel, Field

from core.event import Event
from core.models.transcript import Reply, StoredImage, ToolCall
from core.policy.actors import Actor
from core.sessions.events.messages import Attachment
from core.sessions.events.steps import Todo
from core.sessions.verdicts import Report


class Passage(BaseModel, frozen=True):
    """One turn of the model's conversation: its reply, the result of a call, or something it is told."""

    key: str
    text: str = ""
    reply: Reply | None = None
    call: ToolCall | None = None
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()
    images: tuple[StoredImage, ...] = ()
    words: str = ""
    """What a person said in it."""
    skill: str = ""
    """The arguments with which it loaded a skill."""


class Kept(BaseModel, frozen=True):
    """What outlives the passages that it came from."""

    summary: str = ""
    words: tuple[str, ...] = ()
    skills: dict[str, str] = Field(default_factory=dict)
    todos: tuple[Todo, ...] = ()


class Shortened(Event, frozen=True):
    """From here on, the model is shown these passages with other text."""

    kind: Literal["shortened"] = "shortened"
    texts: dict[str, str]
    """By the passages' keys."""
    masked: bool
    """Old output was taken out, rather than new input cut to fit."""


class Compacted(Event, frozen=True):
    """From here on, the model is shown a recap in place of these passages."""

    kind: Literal["compacted"] = "compacted"
    keys: tuple[str, ...]
    summary: str
    recap: str
    """The summary, with all that is kept word for word."""


class SourceSession(BaseModel, frozen=True):
    session_id: str
    title: str
    through_seq: int


class SourcesNamed(Event, frozen=True):
    """The session starts from the summaries of others."""

    kind: Literal["sources_named"] = "sources_named"
    sources: tuple[SourceSession, ...]


class SourceSummarised(Event, frozen=True):
    kind: Literal["source_summarised"] = "source_summarised"
    source: SourceSession
    text: str


class Forked(Event, frozen=True):
    """The session goes on from where another stood. It holds the conversation, so that it can outlive it."""

    kind: Literal["forked"] = "forked"
    actor: Actor
    source: SourceSession
    passages: tuple[Passage, ...]
    kept: Kept
    tree: str | None
    seen: dict[str, str]
    checks: Report | None = None
    """The verdict that those files had."""
