"""Fetches the files that people attach, into a session's inputs folder."""

import asyncio
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from yarl import URL

from bot.slack.api import TRANSFER_SECONDS, SlackApi, SlackRefusal
from bot.slack.inbound.deliveries import SharedFile
from core.models.transcript import IMAGE_TYPES, LARGEST_IMAGE
from core.sessions.events import Attachment

MOST_FILES = 10
LARGEST_FILE = 50_000_000
MOST_REDIRECTS = 3
CHUNK = 1 << 20
_FILE_HOST = re.compile(r"files(-[a-z0-9]+)?\.slack(-gov)?\.com")
SIGN_IN_PAGE = (
    "Slack sent its sign-in page instead. The app needs the files:read scope, and to be installed again"
)
TOO_LARGE = f"it is larger than the limit of {LARGEST_FILE // 1_000_000} MB"


class _Unavailable(Exception):
    """Why a file can't be had, as the end of a sentence."""


@dataclass(frozen=True)
class Downloads:
    api: SlackApi

    async def fetch_all(
        self, files: Sequence[SharedFile], folder: Path
    ) -> tuple[list[Attachment], list[str]]:
        """What arrived, and a caveat for everything that didn't. Of too many, the last are taken."""
        distinct = list({file.id: file for file in files}.values())
        attachments, caveats = [], []
        if len(distinct) > MOST_FILES:
            caveats.append(f"Only the last {MOST_FILES} of {len(distinct)} attached files were read.")
        for file in distinct[-MOST_FILES:]:
            try:
                attachments.append(await self._fetch(file, folder))
                if file.mimetype in IMAGE_TYPES and (file.size or 0) > LARGEST_IMAGE:
                    attachments.append(await self._fetch(_smaller(file), folder))
            except (_Unavailable, SlackRefusal) as error:
                caveats.append(f"I couldn't read {file.name or 'an attached file'}: {error}.")
            except (aiohttp.ClientError, OSError):
                caveats.append(f"I couldn't read {file.name or 'an attached file'}: the download failed.")
        return attachments, caveats

    async def _fetch(self, file: SharedFile, folder: Path) -> Attachment:
        if file.file_access == "check_file_info":
            file = SharedFile.model_validate((await self.api.read("files.info", file=file.id))["file"])
        if file.is_external or not (url := file.url_private_download or file.url_private):
            raise _Unavailable("Slack doesn't hold its content")
        if (file.size or 0) > LARGEST_FILE:
            raise _Unavailable(TOO_LARGE)
        name = safe_name(file)
        async with await self._open(URL(url)) as response:
            await _save(response, file, folder / name)
        return Attachment(name=name, media_type=file.mimetype or "application/octet-stream")

    async def _open(self, url: URL) -> aiohttp.ClientResponse:
        if not self._is_file_host(url):
            raise _Unavailable("it isn't on Slack's file host")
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
        raise _Unavailable(SIGN_IN_PAGE)

    def _is_file_host(self, url: URL) -> bool:
        """The bot's token goes nowhere else."""
        is_slacks = url.scheme == "https" and _FILE_HOST.fullmatch(url.host or "")
        return bool(is_slacks) or (url.absolute and url.origin() == URL(self.api.url).origin())


def _smaller(image: SharedFile) -> SharedFile:
    """Slack's own reduction of a photo that no model would take."""
    media_type, _ = mimetypes.guess_type(image.thumb_1024 or "")
    if media_type not in IMAGE_TYPES:
        raise _Unavailable(f"the model can't be shown an image of more than {LARGEST_IMAGE / 1e6:g} MB")
    return SharedFile(
        id=f"{image.id}-small", name=image.name, mimetype=media_type, url_private=image.thumb_1024
    )


def safe_name(file: SharedFile) -> str:
    """Led by the file's id, so two files of one name stay apart."""
    return re.sub(r"[^\w.-]+", "_", f"{file.id}-{(file.name or 'file')[-50:]}")


async def _save(response: aiohttp.ClientResponse, file: SharedFile, path: Path) -> None:
    if response.status != 200:
        raise _Unavailable(f"Slack answered {response.status}")
    partial = path.with_name(f".{path.name}.partial")
    await asyncio.to_thread(path.parent.mkdir, parents=True, exist_ok=True)
    try:
        size = await _stream(response, partial)
        # People do upload HTML, so the size tells a real page from the sign-in page.
        if response.content_type == "text/html" and size != file.size:
            raise _Unavailable(SIGN_IN_PAGE)
        await asyncio.to_thread(partial.replace, path)
    finally:
        partial.unlink(missing_ok=True)


async def _stream(response: aiohttp.ClientResponse, path: Path) -> int:
    size = 0
    with await asyncio.to_thread(path.open, "wb") as output:
        async for chunk in response.content.iter_chunked(CHUNK):
            if (size := size + len(chunk)) > LARGEST_FILE:
                raise _Unavailable(TOO_LARGE)
            await asyncio.to_thread(output.write, chunk)
    return size
