"""What people do in Slack, as typed values. Stored: add fields with defaults, and rename nothing."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from bot.slack.text.inbound import Quote
from bot.slack.views.blocks import Press


class Preview(BaseModel, frozen=True):
    content: str | None = None
    has_more: bool = False


class Transcript(BaseModel, frozen=True):
    status: str | None = None
    preview: Preview | None = None


class SharedFile(BaseModel, frozen=True):
    """Slack's own file object. In shared channels it comes with only its id."""

    id: str
    name: str | None = None
    mimetype: str | None = None
    size: int | None = None
    url_private: str | None = None
    url_private_download: str | None = None
    thumb_1024: str | None = None
    file_access: str | None = None
    is_external: bool = False
    user: str | None = None
    subtype: str | None = None
    transcription: Transcript | None = None
    vtt: str | None = None
    is_forwarded: bool = False
    """Ours: it came inside another message."""


class Message(BaseModel, frozen=True):
    kind: Literal["message"] = "message"
    user: str
    channel: str
    ts: str
    thread_ts: str | None = None
    text: str
    quotes: tuple[Quote, ...] = ()
    files: tuple[SharedFile, ...] = ()
    addressed: bool
    """It mentions the bot, or is a direct message."""
    others: tuple[str, ...] = ()
    """Everyone else that it mentions."""
    picked_project: str | None = None

    @property
    def root_ts(self) -> str:
        return self.thread_ts or self.ts


class SlashCommand(BaseModel, frozen=True):
    kind: Literal["slash_command"] = "slash_command"
    user: str
    channel: str
    command: str
    text: str
    others: tuple[str, ...] = ()
    response_url: str


class Click(BaseModel, frozen=True):
    kind: Literal["click"] = "click"
    user: str
    channel: str
    thread_ts: str | None
    press: Press
    value: str
    checked: tuple[str, ...] = ()
    trigger_id: str


class Shortcut(BaseModel, frozen=True):
    kind: Literal["shortcut"] = "shortcut"
    user: str
    channel: str
    thread_ts: str
    trigger_id: str
    response_url: str | None = None


class FormContext(BaseModel, frozen=True):
    """Travels in a modal, because its submission says nothing of where it was opened."""

    channel: str
    thread_ts: str | None
    wait_id: str | None = None
    response_url: str | None = None


class Form(FormContext, frozen=True):
    kind: Literal["form"] = "form"
    user: str
    text: str


class NativeStop(BaseModel, frozen=True):
    kind: Literal["native_stop"] = "native_stop"
    user: str
    channel: str
    thread_ts: str
    quietly: bool = False


class HomeOpened(BaseModel, frozen=True):
    kind: Literal["home_opened"] = "home_opened"
    user: str


Delivery = Annotated[
    Message | SlashCommand | Click | Shortcut | Form | NativeStop | HomeOpened, Field(discriminator="kind")
]
parse_delivery = TypeAdapter[Delivery](Delivery).validate_python
