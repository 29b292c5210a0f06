"""The Slack calls behind each kind of parcel."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, assert_never

from bot.slack.api import SlackApi, SlackRefusal, SlackUnavailable, SlackUncertain
from bot.slack.installation import Installation
from bot.slack.outbound.parcels import Content, Home, NativeStatus, Parcel, Post, Reaction, Upload, Whisper
from storage.chat.outbox import OutboxRow
from storage.files.blobs import Blobs
from storage.ids import new_id

# No dots: Slack drops metadata whose type has one, with only a warning.
MARKER_TYPE = "threadsmith_message"
CLOCK_SLACK_SECONDS = 600
MOST_LOOKUP_PAGES = 10
PLACED = "placed"


def creates(parcel: Parcel, row: OutboxRow) -> bool:
    """Whether sending it twice would show it twice."""
    return isinstance(parcel, Post | Whisper | Upload) and row.remote_id is None


def is_moot(parcel: Parcel, row: OutboxRow) -> bool:
    if isinstance(parcel, Reaction):
        return not parcel.shown and row.attempted_at is None
    return isinstance(parcel, Post) and parcel.only_as_edit and row.remote_id is None


def method_for(parcel: Parcel, row: OutboxRow) -> str:
    match parcel:
        case Post():
            return "chat.update" if row.remote_id else "chat.postMessage"
        case Whisper():
            return "chat.postEphemeral"
        case Upload():
            return "files.completeUploadExternal"
        case Reaction():
            return "reactions.add" if parcel.shown else "reactions.remove"
        case NativeStatus():
            return "agents.sessions.setStatus"
        case Home():
            return "views.publish"


@dataclass(frozen=True)
class Courier:
    api: SlackApi
    me: Installation
    blobs: Blobs

    async def prepare(self, parcel: Parcel) -> str:
        """Does the part that nobody sees, and returns the marker by which to find the rest."""
        if not isinstance(parcel, Upload):
            return new_id("post")
        if not parcel.blob:
            return await self._upload(parcel.name, content := parcel.text.encode(), len(content))
        async with self.blobs.open(parcel.blob) as reading:
            return await self._upload(parcel.name, reading.chunks(), reading.size)

    async def _upload(self, name: str, content: bytes | AsyncIterator[bytes], size: int) -> str:
        try:
            slot = await self.api.call("files.getUploadURLExternal", filename=name, length=size)
            await self.api.send_to(slot["upload_url"], data=content, size=size)
        except SlackUncertain as error:
            raise SlackUnavailable(str(error)) from None
        return str(slot["file_id"])

    async def send(self, parcel: Parcel, row: OutboxRow, marker: str | None) -> str:
        """Returns the id under which Slack now has it."""
        method = method_for(parcel, row)
        match parcel:
            case Post() if row.remote_id:
                await self.api.call(method, channel=parcel.channel, ts=row.remote_id, **_body(parcel.content))
                return row.remote_id
            case Post():
                return await self._post(parcel, marker)
            case Whisper():
                await self._whisper(parcel)
            case Upload(channel=channel, thread_ts=thread_ts):
                files = [{"id": marker, "title": parcel.name}]
                await self.api.call(method, files=files, channel_id=channel, thread_ts=thread_ts)
            case Reaction():
                await self._react(method, parcel)
            case NativeStatus(channel=channel, thread_ts=thread_ts):
                await self.api.call(method, channel_id=channel, thread_ts=thread_ts, status=parcel.status)
            case Home():
                await self.api.call(
                    method, user_id=parcel.user, view={"type": "home", "blocks": list(parcel.blocks)}
                )
            case _:
                assert_never(parcel)
        return PLACED

    async def look_for(self, parcel: Parcel, row: OutboxRow) -> str | None:
        """The id of a parcel whose sending had no clear end, if it did arrive."""
        if not isinstance(parcel, Post | Upload) or parcel.channel[0] in "UW":
            # These can't be read back, and once at most is better than twice.
            return PLACED
        method, thread = "conversations.history", {}
        if parcel.thread_ts:
            method, thread = "conversations.replies", {"ts": parcel.thread_ts}
        oldest = f"{(row.attempted_at or 0) - CLOCK_SLACK_SECONDS:.6f}"
        where: dict[str, Any] = {
            "channel": parcel.channel,
            "oldest": oldest,
            "include_all_metadata": True,
            **thread,
        }
        async for message in self.api.pages(method, "messages", MOST_LOOKUP_PAGES, **where):
            if self._bears(message, row.marker):
                return str(message["ts"])
        return None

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
            **_first_body(post.content),
        )
        if post.thread_ts and not (posted["message"] or {"thread_ts": post.thread_ts}).get("thread_ts"):
            # Once a thread's root is deleted, Slack posts its replies to the whole channel.
            await self.api.call("chat.delete", channel=post.channel, ts=posted["ts"])
            raise SlackRefusal("chat.postMessage", "thread_not_found")
        return str(posted["ts"])

    async def _whisper(self, whisper: Whisper) -> None:
        body = _first_body(whisper.content)
        if whisper.response_url:
            await self.api.send_to(whisper.response_url, json={"response_type": "ephemeral", **body})
            return
        where = {"channel": whisper.channel, "thread_ts": whisper.thread_ts, "user": whisper.user}
        await self.api.call("chat.postEphemeral", **where, **body)

    async def _react(self, method: str, reaction: Reaction) -> None:
        try:
            await self.api.call(method, channel=reaction.channel, timestamp=reaction.ts, name=reaction.emoji)
        except SlackRefusal as error:
            if error.code not in ("already_reacted", "no_reaction"):
                raise


def _body(content: Content) -> dict[str, Any]:
    """An edit must name its blocks even when there are none, or the old ones and their buttons stay."""
    return {"text": content.text, "blocks": list(content.blocks)}


def _first_body(content: Content) -> dict[str, Any]:
    return _body(content) if content.blocks else {"text": content.text}
