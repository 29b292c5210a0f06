"""Reads earlier messages from Slack, and fetches the files that people attach."""

import asyncio
import html
import mimetypes
import re
import tempfile
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from bot.chat.attachments import TOO_LARGE, input_name
from bot.chat.incoming import IncomingFile, cleaned
from bot.chat.platform import (
    LARGEST_DOWNLOAD,
    Address,
    Directory,
    FileUnavailable,
    PastMessage,
    PlatformRefusal,
)
from bot.platforms.slack import canvases
from bot.platforms.slack.api import TRANSFER_SECONDS, SlackApi
from bot.platforms.slack.authors import Authors
from bot.platforms.slack.channel_names import ChannelNames
from bot.platforms.slack.installation import Installation
from bot.platforms.slack.payloads import (
    TOMBSTONE,
    WRITTEN_BY_A_PERSON,
    Payload,
    SlackFile,
    as_incoming,
    is_request,
    read_message,
)
from core.config.secrets import Secrets
from core.decoding import readable
from core.models.transcript import IMAGE_TYPES, LARGEST_SCALED_IMAGE
from core.network.obstacles import obstacle_behind
from core.sessions.events import Attachment

MOST_PAGES, MOST_PAGES_IN_BACKGROUND = 50, 10
LONGEST_PAGE = 1000
CLOCK_SKEW_SECONDS = 3600
# Slack delivers a voice clip at once, and finishes its transcript some seconds later.
LOOKS = 10
SECONDS_BETWEEN_LOOKS = 2
_WORTH_READING = {*WRITTEN_BY_A_PERSON, "bot_message", "me_message"}
MOST_REDIRECTS = 3
CHUNK = 1 << 20
_FILE_HOST = re.compile(r"files(-[a-z0-9]+)?\.slack(-gov)?\.com")
SIGN_IN_PAGE = (
    "Slack sent its sign-in page instead. The app needs the files:read scope, and to be installed again"
)
_SLACKS_OWN_PAGE = re.compile(rb"<title>[^<]{0,100}Slack[^<]{0,100}</title>")


@dataclass(frozen=True)
class SlackReader:
    api: SlackApi
    me: Installation
    secrets: Secrets
    scratch: Path
    authors: Authors
    directory: Directory

    async def history(
        self, where: Address, after: str | None, before: str | None = None, *, urgent: bool = True
    ) -> list[PastMessage]:
        method = "conversations.replies" if where.thread_ts else "conversations.history"
        asked = {"channel": where.channel, "ts": where.thread_ts, "oldest": after, "latest": before}
        given: dict[str, Any] = {name: value for name, value in asked.items() if value}
        most = MOST_PAGES if urgent else MOST_PAGES_IN_BACKGROUND
        # Slack repeats the root on every page, whatever span was asked for.
        by_ts = {
            each["ts"]: each
            async for each in self.api.pages(method, "messages", most, urgent=urgent, **given)
        }
        found = [
            await self._past(each, where.channel)
            for ts, each in sorted(by_ts.items())
            if ts > (after or "") and (not before or ts < before) and self._is_worth_reading(each)
        ]
        # What is read in the background goes to the inbox, and gets its names there.
        return await self._with_channel_names(found, where.channel) if urgent else found

    async def with_own_posts(self, where: Address) -> list[PastMessage]:
        pages = self.api.pages(
            "conversations.replies", "messages", MOST_PAGES, channel=where.channel, ts=where.thread_ts
        )
        by_ts = {each["ts"]: each async for each in pages if each.get("subtype") in _WORTH_READING}
        found = [await self._past(each, where.channel) for _, each in sorted(by_ts.items())]
        return await self._with_channel_names(found, where.channel)

    async def latest(self, channel: str, after: str | None, most: int) -> list[PastMessage]:
        # Given only where to start, Slack may page from the oldest on.
        span: dict[str, Any] = (
            {"oldest": after, "latest": f"{time.time() + CLOCK_SKEW_SECONDS:.6f}"} if after else {}
        )
        found = []
        async for each in self.api.pages(
            "conversations.history", "messages", MOST_PAGES, channel=channel, **span
        ):
            if self._is_worth_reading(each):
                found.append(each)
            if len(found) == most:
                break
        found.sort(key=lambda each: each["ts"])
        return await self._with_channel_names([await self._past(each, channel) for each in found], channel)

    async def whole_thread(self, where: Address) -> dict[str, PastMessage | None] | None:
        page = await self.api.read(
            "conversations.replies",
            urgent=False,
            channel=where.channel,
            ts=where.thread_ts,
            limit=LONGEST_PAGE,
        )
        if page["has_more"] or page["is_limited"] or (page["response_metadata"] or {}).get("next_cursor"):
            return None
        return {
            each["ts"]: await self._past(each, where.channel) if self._is_worth_reading(each) else None
            for each in page["messages"]
            if each.get("subtype") != TOMBSTONE
        }

    def _is_worth_reading(self, message: Payload) -> bool:
        return message.get("subtype") in _WORTH_READING and message.get("bot_id") != self.me.bot_id

    async def inspect(self, file: IncomingFile) -> IncomingFile:
        if (found := _own(file)).file_access == "check_file_info":
            found = await self._looked_up(found)
        whole = as_incoming(found.model_dump(), is_forwarded=file.is_forwarded)
        return whole.model_copy(update={"is_voice": _is_clip(found)})

    async def download(self, file: IncomingFile, folder: Path) -> AsyncIterator[Attachment]:
        fetched = await self._fetch(_own(file), folder)
        if _is_canvas(_own(file)):
            fetched = await asyncio.to_thread(_converted, folder / fetched.name)
        yield fetched
        if file.mimetype in IMAGE_TYPES and (file.size or 0) > LARGEST_SCALED_IMAGE:
            yield await self._fetch(_smaller(_own(file)), folder)

    async def transcript(self, file: IncomingFile) -> str:
        clip = _own(file)
        for look in range(LOOKS):
            if not (clip.transcription and clip.transcription.status == "processing"):
                break
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS if look else 0)
            clip = await self._looked_up(clip)
        if not (clip.transcription and clip.transcription.status == "complete"):
            return ""
        if (preview := clip.transcription.preview) and preview.content and not preview.has_more:
            return self.secrets.redact(preview.content.strip())
        # The beginning of a request is not the request, so the preview won't do.
        with (
            suppress(FileUnavailable),
            tempfile.TemporaryDirectory(dir=self.scratch, prefix="clip-") as folder,
        ):
            subtitles = await self._fetch(SlackFile(id=clip.id, url_private=clip.vtt), Path(folder))
            content = await asyncio.to_thread(Path(folder, subtitles.name).read_bytes)
            return self.secrets.redact(spoken_in(readable(content)))
        return ""

    async def _with_channel_names(self, found: Iterable[PastMessage], channel: str) -> list[PastMessage]:
        put_in = ChannelNames(self.directory, channel).put_in
        return [
            replace(each, message=await each.message.reworded(partial(put_in, author=each.message.user)))
            for each in found
        ]

    async def _past(self, message: Payload, channel: str) -> PastMessage:
        message = await self.authors.in_message(cleaned(message, self.secrets))
        read, counts = read_message(message, channel, self.me.user_id), is_request(message, self.me.user_id)
        return PastMessage(
            read,
            app=None if counts and not read.is_from_bot else read.app,
            is_request=counts,
            edited_ts=(message.get("edited") or {}).get("ts"),
            replies=message.get("reply_count") or 0,
        )

    async def _looked_up(self, file: SlackFile) -> SlackFile:
        with suppress(PlatformRefusal):
            return SlackFile.model_validate((await self.api.read("files.info", file=file.id))["file"])
        return file

    async def _fetch(self, file: SlackFile, folder: Path) -> Attachment:
        # A canvas has its HTML at the first of these.
        url = (_is_canvas(file) and file.url_private) or file.url_private_download or file.url_private
        if file.is_external or not url:
            is_stub = file.file_access == "check_file_info"
            raise FileUnavailable(
                "Slack won't let me see it" if is_stub else "Slack doesn't hold its content"
            )
        if (file.size or 0) > LARGEST_DOWNLOAD:
            raise FileUnavailable(TOO_LARGE)
        name = safe_name(file)
        try:
            async with await self._open(URL(url)) as response:
                await _save(response, file, folder / name)
        except (aiohttp.ClientError, OSError) as error:
            why = f" ({obstacle.cause})" if (obstacle := obstacle_behind(error)) else ""
            raise FileUnavailable(f"the download failed{why}") from None
        return Attachment(name=name, media_type=file.mimetype or "application/octet-stream")

    async def _open(self, url: URL) -> aiohttp.ClientResponse:
        if not self._is_file_host(url):
            raise FileUnavailable("it isn't on Slack's file host")
        headers, timeout = (
            {"Authorization": f"Bearer {self.api.token}"},
            aiohttp.ClientTimeout(TRANSFER_SECONDS),
        )
        for _ in range(MOST_REDIRECTS + 1):
            response = await self.api.http.get(url, headers=headers, timeout=timeout, allow_redirects=False)
            if not 300 <= response.status < 400:
                return response
            response.release()
            url = url.join(URL(response.headers.get("Location", "")))
            if not self._is_file_host(url):
                break
        raise FileUnavailable(SIGN_IN_PAGE)

    def _is_file_host(self, url: URL) -> bool:
        """The bot's token goes nowhere else."""
        is_slacks = url.scheme == "https" and _FILE_HOST.fullmatch(url.host or "")
        return bool(is_slacks) or (url.absolute and url.origin() == URL(self.api.url).origin())


def _smaller(image: SlackFile) -> SlackFile:
    """Slack's own reduction of a photo that no model would take."""
    media_type, _ = mimetypes.guess_type(image.thumb_1024 or "")
    if media_type not in IMAGE_TYPES:
        raise FileUnavailable(
            f"the model can't be shown an image of more than {LARGEST_SCALED_IMAGE / 1e6:g} MB"
        )
    return SlackFile(
        id=f"{image.id}-small", name=image.name, mimetype=media_type, url_private=image.thumb_1024
    )


def safe_name(file: SlackFile) -> str:
    # Text that was written in Slack is named by its title.
    name = (file.title if file.mode == "snippet" or _is_canvas(file) else None) or file.name or "file"
    return input_name(file.id, name)


def _is_canvas(file: SlackFile) -> bool:
    return file.mimetype == canvases.MEDIA_TYPE or file.mode in ("quip", "canvas")


def _converted(page: Path) -> Attachment:
    if page.stat().st_size > canvases.LARGEST_CONVERTED:
        return Attachment(name=page.replace(f"{page}.html").name, media_type="text/html")
    page.write_text(canvases.as_markdown(readable(page.read_bytes())), encoding="utf-8")
    return Attachment(name=page.replace(f"{page}.md").name, media_type="text/markdown")


def _is_sign_in_page(file: SlackFile, page: Path) -> bool:
    """People do upload HTML, and then it has the size that Slack gave. What was written in Slack may not."""
    if page.stat().st_size == file.size:
        return False
    with page.open("rb") as content:
        start = content.read(CHUNK)
    return not (_is_canvas(file) or file.mode == "snippet") or bool(_SLACKS_OWN_PAGE.search(start))


async def _save(response: aiohttp.ClientResponse, file: SlackFile, path: Path) -> None:
    if response.status != 200:
        raise FileUnavailable(f"Slack answered {response.status}")
    unfinished = path.with_name(f".{path.name}.partial")
    await asyncio.to_thread(path.parent.mkdir, parents=True, exist_ok=True)
    try:
        await _stream(response, unfinished)
        if response.content_type == "text/html" and await asyncio.to_thread(
            _is_sign_in_page, file, unfinished
        ):
            raise FileUnavailable(SIGN_IN_PAGE)
        await asyncio.to_thread(unfinished.replace, path)
    finally:
        unfinished.unlink(missing_ok=True)


async def _stream(response: aiohttp.ClientResponse, path: Path) -> None:
    size = 0
    with await asyncio.to_thread(path.open, "wb") as output:
        async for chunk in response.content.iter_chunked(CHUNK):
            if (size := size + len(chunk)) > LARGEST_DOWNLOAD:
                raise FileUnavailable(TOO_LARGE)
            await asyncio.to_thread(output.write, chunk)


def _own(file: IncomingFile) -> SlackFile:
    return SlackFile.model_validate(file.model_dump())


def _is_clip(file: SlackFile) -> bool:
    """Slack labels some clips as video, so the media type doesn't tell."""
    is_sound = (file.mimetype or "").startswith("audio/")
    is_recorded = (file.name or "").startswith("audio_message") or (is_sound and file.transcription)
    return file.subtype == "slack_audio" or bool(is_recorded)


def spoken_in(subtitles: str) -> str:
    """The words of a WebVTT file: in each cue, what follows the line with its times."""
    cues = re.split(r"\n{2,}", subtitles.replace("\r\n", "\n"))
    texts = (cue.partition("-->")[2].partition("\n")[2].removeprefix("- ") for cue in cues)
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", "", " ".join(texts))).split())
