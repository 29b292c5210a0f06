"""The things that the outbox carries. Stored: add fields with defaults, and rename nothing."""

from enum import IntEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from storage.chat import outbox
from storage.database import Transaction

Block = dict[str, Any]


class Urgency(IntEnum):
    NEEDED = 0
    """Cards, answers and replies to a person."""
    SIGNAL = 1
    """Reactions, and a progress message's last word."""
    PROGRESS = 2


class Content(BaseModel, frozen=True):
    text: str
    """Escaped. The notification, and the whole message when there are no blocks."""
    blocks: tuple[Block, ...] = ()
    plain: str = ""
    """Unescaped. What to send if Slack won't take the blocks."""


class Post(BaseModel, frozen=True):
    kind: Literal["post"] = "post"
    channel: str
    thread_ts: str | None
    content: Content
    rest: tuple[Content, ...] = ()
    """Further messages that follow this one before anything else does."""
    only_as_edit: bool = False
    """Not worth posting if the original never went out."""
    owed_to: str | None = None
    """Who gets a direct message if it can't be posted."""
    opens: str | None = None
    """The session whose thread waits for this as its root."""


class Whisper(BaseModel, frozen=True):
    kind: Literal["whisper"] = "whisper"
    channel: str
    thread_ts: str | None
    user: str
    content: Content
    response_url: str | None = None


class Upload(BaseModel, frozen=True):
    kind: Literal["upload"] = "upload"
    channel: str
    thread_ts: str
    name: str
    text: str = ""
    blob: str | None = None


class Reaction(BaseModel, frozen=True):
    kind: Literal["reaction"] = "reaction"
    channel: str
    ts: str
    emoji: str
    shown: bool


class NativeStatus(BaseModel, frozen=True):
    kind: Literal["native_status"] = "native_status"
    channel: str
    thread_ts: str
    status: Literal["processing", "suspended", "active"]


class Home(BaseModel, frozen=True):
    kind: Literal["home"] = "home"
    user: str
    blocks: tuple[Block, ...]


Parcel = Annotated[Post | Whisper | Upload | Reaction | NativeStatus | Home, Field(discriminator="kind")]
parse_parcel = TypeAdapter[Parcel](Parcel).validate_python


def put(tx: Transaction, key: str, parcel: Parcel, urgency: Urgency = Urgency.NEEDED) -> None:
    """Putting a key again changes what it shows."""
    lane = (
        f"{parcel.channel}/{parcel.thread_ts}"
        if isinstance(parcel, Post | Upload) and parcel.thread_ts
        else key
    )
    outbox.put(tx, key, lane, urgency, parcel.model_dump(mode="json"))
