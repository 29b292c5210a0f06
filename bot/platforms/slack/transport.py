"""The Slack calls behind each thing that the outbox carries."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, assert_never

from bot.chat.message import Message
from bot.chat.outgoing import Ephemeral, Home, NativeStatus, Outgoing, Post, Reaction, Rendered, Upload
from bot.chat.platform import Form, PlatformRefusal, PlatformUnavailable, PlatformUncertain
from bot.chat.text import clip
from bot.platforms.slack import blocks
from bot.platforms.slack.api import REQUEST_SECONDS, SlackApi, refusal
from bot.platforms.slack.installation import Installation
from bot.platforms.slack.payloads import is_person
from storage.files.blobs import Blobs
from storage.ids import new_id

# No dots: Slack drops metadata whose type has one, with only a warning.
MARKER_TYPE = "threadsmith_message"
CLOCK_SKEW_SECONDS = 600
MOST_LOOKUP_PAGES = 10
EDIT_GAP_SECONDS = 3
LONGEST_TEXT_ABOVE_BUTTONS = 500
PLACED = "placed"
_NOT_A_MEMBER = {"not_in_channel", "channel_not_found"}
_BLOCK_ERRORS = {
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "block_mismatch",
}


@dataclass(frozen=True)
class SlackTransport:
    api: SlackApi
    me: Installation
    blobs: Blobs
    longest_request: float = REQUEST_SECONDS + 2

    @property
    def edit_gap(self) -> float:
        return EDIT_GAP_SECONDS / self.api.pacer.scale

    def render(self, message: Message) -> list[Rendered]:
        return blocks.render(message)

    def pace(self, outgoing: Outgoing, *, is_edit: bool, held_back: int | None) -> float:
        # Only new posts compete with answers.
        if held_back and (is_edit or not isinstance(outgoing, Post)):
            held_back = 0
        return self.api.pacer.take(_method(outgoing, is_edit), _channel(outgoing), held_back=held_back)

    def back_off(self, outgoing: Outgoing, seconds: float, *, is_edit: bool) -> None:
        self.api.pacer.back_off(_method(outgoing, is_edit), _channel(outgoing), seconds)

    async def prepare(self, outgoing: Outgoing) -> str:
        if not isinstance(outgoing, Upload):
            return new_id("post")
        if not outgoing.blob:
            return await self._upload(outgoing.name, content := outgoing.text.encode(), len(content))
        async with self.blobs.open(outgoing.blob) as reading:
            return await self._upload(outgoing.name, reading.chunks(), reading.size)

    async def send(self, outgoing: Outgoing, marker: str | None) -> str:
        method = _method(outgoing, is_edit=False)
        match outgoing:
            case Post():
                return await self._post(outgoing, marker)
            case Ephemeral(response_url=str(url)):
                await self.api.send_to(url, json={"response_type": "ephemeral", **_body(outgoing.content)})
            case Ephemeral(channel=channel, thread_ts=thread_ts, user=user):
                await self.api.call(
                    method, channel=channel, thread_ts=thread_ts, user=user, **_body(outgoing.content)
                )
            case Upload(channel=channel, thread_ts=thread_ts):
                files = [{"id": marker, "title": outgoing.name}]
                await self.api.call(method, files=files, channel_id=channel, thread_ts=thread_ts)
            case Reaction():
                await self._react(method, outgoing)
            case NativeStatus(channel=channel, thread_ts=thread_ts):
                await self.api.call(method, channel_id=channel, thread_ts=thread_ts, status=outgoing.status)
            case Home():
                view = {"type": "home", "blocks": list(outgoing.blocks)}
                await self.api.call(method, user_id=outgoing.user, view=view)
            case _:
                assert_never(outgoing)
        return PLACED

    async def edit(self, post: Post, ts: str) -> None:
        # An edit must name its blocks even when there are none, or the old ones and their buttons stay.
        content = post.content
        await self.api.call(
            "chat.update", channel=post.channel, ts=ts, text=content.text, blocks=list(content.blocks)
        )

    async def find(self, outgoing: Outgoing, marker: str | None, sent_at: float) -> str | None:
        if isinstance(outgoing, Post) and outgoing.opens and is_person(outgoing.channel):
            # It can't be read back, and without it a whole thread would be lost.
            return None
        if not isinstance(outgoing, Post | Upload) or is_person(outgoing.channel):
            # These can't be read back, and once at most is better than twice.
            return PLACED
        method, oldest = "conversations.history", f"{sent_at - CLOCK_SKEW_SECONDS:.6f}"
        where: dict[str, Any] = {"channel": outgoing.channel, "oldest": oldest, "include_all_metadata": True}
        if outgoing.thread_ts:
            method, where["ts"] = "conversations.replies", outgoing.thread_ts
        async for message in self.api.pages(method, "messages", MOST_LOOKUP_PAGES, **where):
            if self._bears(message, marker):
                return str(message["ts"])
        return None

    def simplify(self, outgoing: Outgoing, code: str, *, is_edit: bool) -> Outgoing | None:
        if not (isinstance(outgoing, Post | Ephemeral) and code in _BLOCK_ERRORS and outgoing.content.plain):
            return None
        plain = outgoing.content.plain
        pieces = [Rendered(text=page) for page in blocks.plain_pages(plain)]
        buttons = [block for block in outgoing.content.blocks if block["type"] == "actions"]
        if isinstance(outgoing, Ephemeral) or is_edit:
            start = clip(plain, LONGEST_TEXT_ABOVE_BUTTONS)
            with_buttons = Rendered(text=blocks.escape(start), blocks=(blocks.section(start), *buttons))
            return outgoing.model_copy(update={"content": with_buttons if buttons else pieces[0]})
        if buttons:
            pieces.append(Rendered(text="Choose:", blocks=tuple(buttons)))
        return outgoing.model_copy(update={"content": pieces[0], "rest": (*pieces[1:], *outgoing.rest)})

    def advice(self, code: str | None) -> str | None:
        if code in _NOT_A_MEMBER:
            return f"I'm not in this conversation. Type /invite @{self.me.name} here, and ask again."
        return None

    async def open_form(self, trigger_id: str, form: Form) -> None:
        await self.api.call("views.open", trigger_id=trigger_id, view=blocks.modal(form))

    async def _upload(self, name: str, content: bytes | AsyncIterator[bytes], size: int) -> str:
        try:
            slot = await self.api.call("files.getUploadURLExternal", filename=name, length=size)
            await self.api.send_to(slot["upload_url"], data=content, size=size)
        except PlatformUncertain as error:
            raise PlatformUnavailable(str(error)) from None
        return str(slot["file_id"])

    def _bears(self, message: dict[str, Any], marker: str | None) -> bool:
        payload = message.get("metadata", {}).get("event_payload", {})
        is_marked_post = message.get("bot_id") == self.me.bot_id and payload.get("id") == marker
        return is_marked_post or any(file.get("id") == marker for file in message.get("files", ()))

    async def _post(self, post: Post, marker: str | None) -> str:
        posted = await self.api.call(
            "chat.postMessage",
            channel=post.channel,
            thread_ts=post.thread_ts,
            metadata={"event_type": MARKER_TYPE, "event_payload": {"id": marker}},
            # Slack's fetch of a link that the model wrote could carry data out.
            unfurl_links=False,
            unfurl_media=False,
            **_body(post.content),
        )
        if post.thread_ts and not (posted["message"] or {"thread_ts": post.thread_ts}).get("thread_ts"):
            # Once a thread's root is deleted, Slack posts its replies to the whole channel.
            await self.api.call("chat.delete", channel=post.channel, ts=posted["ts"])
            raise refusal("chat.postMessage", "thread_not_found")
        if post.opens and is_person(post.channel):
            return f"{posted['channel']}/{posted['ts']}"
        return str(posted["ts"])

    async def _react(self, method: str, reaction: Reaction) -> None:
        try:
            await self.api.call(method, channel=reaction.channel, timestamp=reaction.ts, name=reaction.emoji)
        except PlatformRefusal as error:
            if error.code not in ("already_reacted", "no_reaction"):
                raise


def _method(outgoing: Outgoing, is_edit: bool) -> str:
    match outgoing:
        case Post():
            return "chat.update" if is_edit else "chat.postMessage"
        case Ephemeral():
            return "chat.postEphemeral"
        case Upload():
            return "files.completeUploadExternal"
        case Reaction():
            return "reactions.add" if outgoing.shown else "reactions.remove"
        case NativeStatus():
            return "agents.sessions.setStatus"
        case Home():
            return "views.publish"


def _channel(outgoing: Outgoing) -> str:
    return outgoing.channel if isinstance(outgoing, Post) else ""


def _body(content: Rendered) -> dict[str, Any]:
    return {"text": content.text} | ({"blocks": list(content.blocks)} if content.blocks else {})
