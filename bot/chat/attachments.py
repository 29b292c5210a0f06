"""The files that people attach: voice clips become text, and the rest goes into the session's inputs."""

import asyncio
import mimetypes
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import IO

from bot.chat.incoming import IncomingFile
from bot.chat.platform import LARGEST_DOWNLOAD, ChatPlatform, FileUnavailable
from bot.chat.text import clip
from core.config.live import Derived
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import Refused
from core.models.errors import ModelError
from core.models.storable import storable
from core.models.transcript import IMAGE_TYPES, LARGEST_SCALED_IMAGE, image_type
from core.models.transcription import Transcriber
from core.sessions.events import Attachment, MessageReceived, Quotation
from core.sessions.handover import Handover

MOST_FILES = 10
MOST_CLIPS = 3
LONGEST_TRANSCRIPT = 20_000
LONGEST_ECHO = 300
LONGEST_NAME = 50
UNSPOKEN_REQUEST = "Take a look at this, and help where you can."
TOO_LARGE = f"it is larger than the limit of {LARGEST_DOWNLOAD // 1_000_000} MB"
TOO_MANY = f"A message takes up to {MOST_FILES} files."

Link = dict[str, str]
"""The `origin` and `author` of what came with a message, by which it is erased with that."""


def input_name(file_id: str, name: str) -> str:
    """Led by the file's id, so two files of one name stay apart."""
    return re.sub(r"[^\w.-]+", "_", f"{file_id}-{name[-LONGEST_NAME:]}")


@dataclass(frozen=True)
class Upload:
    """A file that came with its message, and needs no download."""

    name: str
    """With secrets masked."""
    content: IO[bytes]
    size: int
    digest: str

    def save(self, folder: Path, file_id: str) -> Attachment:
        name = input_name(file_id, self.name)
        self.content.seek(0)
        # An image goes by its content: providers refuse one whose declared type is wrong.
        guessed = mimetypes.guess_type(name)[0]
        media_type = image_type(self.content.read(16)) or (None if guessed in IMAGE_TYPES else guessed)
        self.content.seek(0)
        with (folder / name).open("wb") as output:
            shutil.copyfileobj(self.content, output)
        return Attachment(name=name, media_type=media_type or "application/octet-stream", file=file_id)


@asynccontextmanager
async def with_uploads(
    handover: Handover, session_id: str, message: MessageReceived, uploads: Sequence[Upload]
) -> AsyncIterator[MessageReceived]:
    """Puts them with the session's inputs. If the message is refused, they go again: nothing names them."""
    by_id = {token_hex(4): each for each in uploads}
    try:
        attachments, caveats = [], []
        try:
            folder = await asyncio.to_thread(handover.workspaces.inputs_dir, session_id)
            for file_id, upload in by_id.items():
                attachments.append(saved := await asyncio.to_thread(upload.save, folder, file_id))
                if saved.media_type in IMAGE_TYPES and upload.size > LARGEST_SCALED_IMAGE:
                    caveats.append(f"{upload.name} is attached, but is too large to show to the model.")
        except OSError as error:
            raise Refused(f"The server can't store the files: {error.strerror}.") from None
        brought = message.model_copy(update={"attachments": tuple(attachments), "caveats": tuple(caveats)})
        yield await handover.save_inputs(session_id, brought)
    except Refused:
        await handover.drop_inputs(session_id, [input_name(each, by_id[each].name) for each in by_id])
        raise


@dataclass
class Heard:
    spoken: list[str] = field(default_factory=list)
    """The sender's own words, which are their request."""
    quotations: list[Quotation] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    other_files: list[IncomingFile] = field(default_factory=list)
    missed_request: bool = False
    """A clip of the sender's own gave no words."""


def _transcriber(settings: Settings, secrets: Secrets) -> Transcriber | None:
    return Transcriber(settings.transcription, secrets) if settings.transcription else None


class Attachments:
    def __init__(self, platform: ChatPlatform, settings: Settings, secrets: Secrets) -> None:
        self._reader, self._platform_name = platform.reader, platform.me.platform
        self._secrets, self._scratch = secrets, settings.server.data_dir
        self._transcriber = Derived(settings, secrets, _transcriber)

    async def download(
        self, files: Sequence[IncomingFile], folder: Path, links: Mapping[str, Link]
    ) -> tuple[list[Attachment], list[str]]:
        """What arrived, and a caveat for everything that didn't. Of too many, the last are taken."""
        attachments, caveats = [], []
        if len(files) > MOST_FILES:
            caveats.append(f"Only the last {MOST_FILES} of {len(files)} attached files were read.")
        for file in files[-MOST_FILES:]:
            try:
                async for attachment in self._reader.download(file, folder):
                    attachments.append(
                        attachment.model_copy(update={"file": file.id, **links.get(file.id, {})})
                    )
            except FileUnavailable as error:
                caveats.append(f"I couldn't read {file.name or 'an attached file'}: {error}.")
        return attachments, caveats

    async def hear(
        self,
        earlier: Sequence[IncomingFile],
        sent: Sequence[IncomingFile],
        sender: str,
        links: Mapping[str, Link],
    ) -> Heard:
        """A clip from earlier in the thread, or one that was forwarded, is only quoted."""
        own = {file.id for file in sent if not file.is_forwarded and file.user in (None, sender)}
        files = list({file.id: file for file in (*earlier, *sent)}.values())
        files[-MOST_FILES:] = [await self._reader.inspect(file) for file in files[-MOST_FILES:]]
        clips = [file for file in files if file.is_voice]
        heard = Heard(other_files=[file for file in files if not file.is_voice])
        if len(clips) > MOST_CLIPS:
            heard.caveats.append(f"I listened only to the last {MOST_CLIPS} of {len(clips)} voice clips.")
        for file in clips[-MOST_CLIPS:]:
            try:
                await self._add(heard, file, links.get(file.id, {}), is_own=file.id in own)
            except (FileUnavailable, ModelError) as reason:
                heard.caveats.append(f"I couldn't turn a voice clip into text: {reason}.")
                heard.missed_request |= file.id in own
        return heard

    async def _add(self, heard: Heard, file: IncomingFile, link: Link, *, is_own: bool) -> None:
        by_platform = await self._reader.transcript(file)
        if not (words := storable(self._secrets.redact(by_platform or await self._transcribe(file)))):
            raise FileUnavailable("no words were heard in it")
        if len(words) > LONGEST_TRANSCRIPT:
            heard.caveats.append(f"I read only the first {LONGEST_TRANSCRIPT:,} characters of a voice clip.")
        if not is_own:
            heard.quotations.append(
                Quotation(source="a voice clip", text=clip(words, LONGEST_TRANSCRIPT), **link)
            )
            return
        heard.spoken.append(clip(words, LONGEST_TRANSCRIPT))
        if not by_platform:
            # A platform shows its own transcript; this one the sender could not check otherwise.
            heard.caveats.append(f"In the voice clip I heard: “{clip(words, LONGEST_ECHO)}”")

    async def _transcribe(self, file: IncomingFile) -> str:
        if not (transcriber := self._transcriber.value):
            raise FileUnavailable(
                f"{self._platform_name} made no transcript of it, and the config has no [transcription]"
            )
        media_type = file.mimetype or "audio/mp4"
        ending = re.search(r"\.[a-z0-9]{2,4}$", (file.name or "").lower())
        name = f"clip{ending[0]}" if ending else f"clip.{'webm' if 'webm' in media_type else 'm4a'}"
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="clip-") as folder:
            fetched, failures = await self.download([file], Path(folder), {})
            if not fetched:
                raise FileUnavailable(failures[0].rstrip("."))
            sound = await asyncio.to_thread(Path(folder, fetched[0].name).read_bytes)
        return await transcriber.transcribe(name, media_type, sound)
