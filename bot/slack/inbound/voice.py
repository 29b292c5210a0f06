"""Turns voice clips into text: Slack's own transcript, else that of the configured endpoint."""

import asyncio
import html
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot.slack.api import SlackApi, SlackRefusal
from bot.slack.inbound.deliveries import SharedFile
from bot.slack.inbound.downloads import MOST_FILES, Downloads
from bot.slack.text.safety import clip
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.decoding import readable
from core.models.errors import ModelError
from core.models.storable import storable
from core.models.transcription import Transcriber
from core.sessions.events import Quotation

MOST_CLIPS = 3
LONGEST_TRANSCRIPT = 20_000
LONGEST_ECHO = 300
# Slack delivers the message at once, and finishes its transcript some seconds later.
LOOKS = 10
SECONDS_BETWEEN_LOOKS = 2
NO_TRANSCRIPT = "Slack made no transcript of it, and the config has no [transcription]"


class _Unheard(Exception):
    """Why a clip gave no words, as the end of a sentence."""


@dataclass
class Heard:
    spoken: list[str] = field(default_factory=list)
    """The sender's own words, which are their request."""
    quotations: list[Quotation] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    other_files: list[SharedFile] = field(default_factory=list)
    missed_request: bool = False
    """A clip of the sender's own gave no words."""


class Voice:
    def __init__(self, api: SlackApi, settings: Settings, secrets: Secrets) -> None:
        self._api, self._secrets, self._scratch = api, secrets, settings.server.data_dir
        self._transcriber = settings.transcription and Transcriber(settings.transcription, secrets)

    async def hear(self, earlier: Sequence[SharedFile], sent: Sequence[SharedFile], sender: str) -> Heard:
        """A clip from earlier in the thread, or one that was forwarded, is only quoted."""
        own = {file.id for file in sent if not file.is_forwarded and file.user in (None, sender)}
        files = list({file.id: file for file in (*earlier, *sent)}.values())
        files[-MOST_FILES:] = [await self._whole(file) for file in files[-MOST_FILES:]]
        clips = [file for file in files if _is_clip(file)]
        heard = Heard(other_files=[file for file in files if not _is_clip(file)])
        if len(clips) > MOST_CLIPS:
            heard.caveats.append(f"I listened only to the last {MOST_CLIPS} of {len(clips)} voice clips.")
        for file in clips[-MOST_CLIPS:]:
            try:
                await self._add(heard, file, is_own=file.id in own)
            except (_Unheard, ModelError) as reason:
                heard.caveats.append(f"I couldn't turn a voice clip into text: {reason}.")
                heard.missed_request |= file.id in own
        return heard

    async def _add(self, heard: Heard, file: SharedFile, *, is_own: bool) -> None:
        by_slack = await self._by_slack(file)
        if not (words := storable(self._secrets.redact(by_slack or await self._by_endpoint(file)))):
            raise _Unheard("no words were heard in it")
        if len(words) > LONGEST_TRANSCRIPT:
            heard.caveats.append(f"I read only the first {LONGEST_TRANSCRIPT:,} characters of a voice clip.")
        if not is_own:
            heard.quotations.append(Quotation(source="a voice clip", text=clip(words, LONGEST_TRANSCRIPT)))
            return
        heard.spoken.append(clip(words, LONGEST_TRANSCRIPT))
        if not by_slack:
            # Slack shows its own transcript; this one the sender could not check otherwise.
            heard.caveats.append(f"In the voice clip I heard: “{clip(words, LONGEST_ECHO)}”")

    async def _by_slack(self, file: SharedFile) -> str:
        for look in range(LOOKS):
            if not (file.transcription and file.transcription.status == "processing"):
                break
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS if look else 0)
            file = await self._looked_up(file)
        if not (file.transcription and file.transcription.status == "complete"):
            return ""
        if (preview := file.transcription.preview) and preview.content and not preview.has_more:
            return preview.content.strip()
        # The beginning of a request is not the request, so the preview won't do.
        with suppress(_Unheard):
            subtitles = SharedFile(id=file.id, name="its transcript", url_private=file.vtt)
            return spoken_in(readable(await self._download(subtitles)))
        return ""

    async def _by_endpoint(self, file: SharedFile) -> str:
        if not self._transcriber:
            raise _Unheard(NO_TRANSCRIPT)
        media_type = file.mimetype or "audio/mp4"
        ending = re.search(r"\.[a-z0-9]{2,4}$", (file.name or "").lower())
        name = f"clip{ending[0]}" if ending else f"clip.{'webm' if 'webm' in media_type else 'm4a'}"
        return await self._transcriber.transcribe(name, media_type, await self._download(file))

    async def _download(self, file: SharedFile) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="clip-") as folder:
            fetched, failures = await Downloads(self._api).fetch_all([file], Path(folder))
            if not fetched:
                raise _Unheard(failures[0].rstrip("."))
            return await asyncio.to_thread(Path(folder, fetched[0].name).read_bytes)

    async def _whole(self, file: SharedFile) -> SharedFile:
        return await self._looked_up(file) if file.file_access == "check_file_info" else file

    async def _looked_up(self, file: SharedFile) -> SharedFile:
        with suppress(SlackRefusal):
            return SharedFile.model_validate((await self._api.read("files.info", file=file.id))["file"])
        return file


def _is_clip(file: SharedFile) -> bool:
    """Slack labels some clips as video, so the media type doesn't tell."""
    is_sound = (file.mimetype or "").startswith("audio/")
    is_recorded = (file.name or "").startswith("audio_message") or (is_sound and file.transcription)
    return file.subtype == "slack_audio" or bool(is_recorded)


def spoken_in(subtitles: str) -> str:
    """The words of a WebVTT file: in each cue, what follows the line with its times."""
    cues = re.split(r"\n{2,}", subtitles.replace("\r\n", "\n"))
    texts = (cue.partition("-->")[2].partition("\n")[2].removeprefix("- ") for cue in cues)
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", "", " ".join(texts))).split())
