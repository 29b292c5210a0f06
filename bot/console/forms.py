"""Reads a form's body within limits, and has each sending acted on only once."""

import asyncio
import hashlib
import hmac
import json
import re
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import IO, NamedTuple
from urllib.parse import parse_qs

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from bot.chat.attachments import MOST_FILES, TOO_LARGE, TOO_MANY, Upload
from bot.chat.message import notice
from bot.chat.platform import LARGEST_DOWNLOAD
from bot.chat.text import one_line
from bot.console.request import OUTCOME, ConsoleRequest, SignedInRequest
from core.errors import Refused, ThreadsmithError
from core.models.storable import storable
from storage.console import sendings

MOST_FIELDS = 100
LARGEST_FIELDS = 1_000_000
LARGEST_BODY = MOST_FILES * LARGEST_DOWNLOAD + LARGEST_FIELDS
UPLOAD_SECONDS = 600
MOST_UPLOADS_AT_ONCE = 3
LONGEST_NAME = 255
CHUNK = 1 << 18
REPEAT_WAIT_SECONDS = 25
REPEAT_LOOK_SECONDS = 0.1
UNREADABLE = "That form can't be read. Reload the page, and try again."
TOO_LONG = f"That form has over {LARGEST_FIELDS // 1_000_000} MB of text. Attach it as a file instead."
DONE_ALREADY = "That had arrived already, so it wasn't done a second time."
UNANSWERED = "That was sent before, and may have gone through. Check before you send it once more."
# As browsers write it. aiohttp can't read a name with two semicolons.
_FILE = re.compile(r'form-data; name="\w+"; filename="([^"]*)"')


class ForgedForm(Refused):
    def __init__(self) -> None:
        super().__init__("That form didn't come from this page as it is now. Reload it, and try again.")


class FormReader:
    """Fills in `request.form` as it reads, so that a refusal can give back what was written."""

    def __init__(
        self, request: ConsoleRequest, sender: str, token: str, open_files: ExitStack, takes_files: bool
    ) -> None:
        self._sender, self._token = sender, token
        self._request, self._open_files, self._takes_files = request, open_files, takes_files
        self._uploads: list[Upload] = []
        self._refusal = ""
        self._text_size = self._size = 0

    async def read(self) -> tuple[Upload, ...]:
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                if self._takes_files and self._request.http.content_type == "multipart/form-data":
                    await self._read_parts()
                else:
                    body = (await self._request.http.read()).decode()
                    self._request.form.update(parse_qs(body, max_num_fields=MOST_FIELDS))
        except web.HTTPRequestEntityTooLarge:
            raise Refused(TOO_LONG) from None
        except TimeoutError:
            raise Refused(f"Sending took over {UPLOAD_SECONDS // 60} minutes. Try fewer files.") from None
        # aiohttp reports a malformed part in all these ways.
        except (ValueError, RuntimeError, AssertionError, HttpProcessingError, ConnectionError):
            raise Refused(UNREADABLE) from None
        except OSError as error:
            raise Refused(f"The server can't store the files: {error.strerror}.") from None
        self._require_token()
        if self._refusal:
            raise Refused(self._refusal)
        return tuple(self._uploads)

    async def _read_parts(self) -> None:
        parts = await self._request.http.multipart()
        for _ in range(MOST_FIELDS):
            if not (part := await parts.next()):
                return
            if not isinstance(part, BodyPartReader):
                raise ValueError
            if sent := _FILE.fullmatch(part.headers.get("Content-Disposition", "")):
                await self._read_file(part, sent[1].replace("%22", '"'))
            elif part.filename is not None:
                await self._read_file(part, part.filename)
            elif part.name:
                await self._read_field(part, part.name)
            else:
                raise ValueError
        raise Refused(self._refusal or UNREADABLE)

    async def _read_field(self, part: BodyPartReader, name: str) -> None:
        content = bytearray()
        while not part.at_eof():
            content += await part.read_chunk(CHUNK)
            if self._text_size + len(content) > LARGEST_FIELDS:
                raise Refused(TOO_LONG)
        self._text_size += len(content)
        if content:
            self._request.form.setdefault(name, []).append(content.decode())

    async def _read_file(self, part: BodyPartReader, given_name: str) -> None:
        """One that is refused is read to its end all the same, or the browser would show no answer."""
        self._require_token()
        secrets = self._request.services.verbs.conversation.secrets
        name = one_line(storable(secrets.redact(given_name)), LONGEST_NAME)
        # A field in which no file was chosen comes as a file with no name.
        file = self._new_file() if name and not self._refusal else None
        size, digest = 0, hashlib.sha256()
        while not part.at_eof():
            chunk = await part.read_chunk(CHUNK)
            size, self._size = size + len(chunk), self._size + len(chunk)
            if size > LARGEST_DOWNLOAD:
                self._refusal = self._refusal or f"{name} can't be attached: {TOO_LARGE}."
            if self._size > LARGEST_BODY:
                raise Refused(self._refusal or TOO_MANY)
            if file and not self._refusal:
                digest.update(chunk)
                await asyncio.to_thread(file.write, chunk)
        if file:
            self._uploads.append(Upload(name, file, size, digest.hexdigest()))

    def _new_file(self) -> IO[bytes] | None:
        services = self._request.services
        try:
            services.verbs.conversation.require_disk()
            if len(self._uploads) == MOST_FILES:
                raise Refused(TOO_MANY)
            if not self._uploads:
                self._take_turn(services.uploading)
        except Refused as refusal:
            self._refusal = str(refusal)
            return None
        # It has no name in the folder, so not even a crash leaves it behind.
        return self._open_files.enter_context(tempfile.TemporaryFile(dir=services.settings.server.data_dir))

    def _take_turn(self, uploading: list[str]) -> None:
        if uploading.count(self._sender) >= MOST_UPLOADS_AT_ONCE:
            raise Refused(f"You have {MOST_UPLOADS_AT_ONCE} uploads under way. Send this once one has ended.")
        uploading.append(self._sender)
        self._open_files.callback(uploading.remove, self._sender)

    def _require_token(self) -> None:
        sent = self._request.form.get("form_token", [""])[0]
        if not hmac.compare_digest(sent.encode(), self._token.encode()):
            raise ForgedForm


class Written(NamedTuple):
    name: str
    value: str

    @property
    def is_hidden(self) -> bool:
        return self.name in ("back", "button", "do", "option", "run", "at", "side", "comment")


def written_in(request: ConsoleRequest) -> list[Written]:
    """The fields to give back with a refusal. None if all that was sent is a press of a button."""
    sent = (Written(name, each) for name, values in request.form.items() for each in values)
    fields = [each for each in sent if each.name not in ("form_token", "form_id")]
    return [] if all(each.is_hidden for each in fields) else fields


async def once(
    request: SignedInRequest, page: Callable[[SignedInRequest], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """The same form with the same content gets the first sending's outcome, on any node."""
    if not request.field("form_id"):
        return await page(request)
    files = [(each.name, each.digest) for each in request.uploads]
    content = json.dumps([request.http.path_qs, sorted(request.form.items()), files])
    # The form's token is among the fields, so the words can't be guessed from this.
    key, database = hashlib.sha256(content.encode()).hexdigest(), request.services.database
    while True:
        earlier = await database.read(lambda tx: sendings.find(tx, key))
        if earlier and earlier.leads_to:
            is_told = earlier.had_answer or request.is_scripted
            return await request.answer(earlier.leads_to, notice(DONE_ALREADY) if is_told else None)
        if not earlier and await database.write(lambda tx: sendings.begin(tx, key)):
            break
        if earlier and earlier.age > REPEAT_WAIT_SECONDS:
            raise Refused(UNANSWERED)
        await asyncio.sleep(REPEAT_LOOK_SECONDS)
    # After any other failure nobody knows what was done, so the sending stays unanswered.
    try:
        response = await page(request)
    except ThreadsmithError:
        await database.write(lambda tx: sendings.withdraw(tx, key))
        raise
    if outcome := response.get(OUTCOME):
        await database.write(lambda tx: sendings.finish(tx, key, *outcome))
    else:
        await database.write(lambda tx: sendings.withdraw(tx, key))
    return response
