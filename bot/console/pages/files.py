"""A session's files, read-only, as its last snapshot has them. That needs no checkout, and no other node."""

import asyncio
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from aiohttp import web
from markupsafe import Markup

from bot.console import paging
from bot.console.diffs.source import page_of_file
from bot.console.pages.sessions import state_of
from bot.console.request import SignedInRequest
from core.artifacts import media
from core.decoding import readable
from core.errors import Refused
from core.sessions.changes import NO_PROJECT, Compared
from core.sessions.snapshot_files import LARGEST_READ, Listed, SnapshotFiles, is_binary
from core.sessions.visibility import Unseen

NO_SUCH_FILE = "The session's saved files have none of that name. Ignored files are never among them."


@dataclass(frozen=True)
class FileView:
    lines: paging.Paged[Markup] | None = None
    picture: bytes = b""
    instead: str = ""
    """What is said in place of its content."""


async def show(request: SignedInRequest) -> web.Response:
    state = await request.read(lambda tx: state_of(tx, request.session(tx)))
    if not (compared := await request.verbs.changes.compared(state.session)):
        return await request.page("files.html", state=state, found=None)
    if not compared.project:
        raise Refused(f"{NO_PROJECT} Only the session's change can still be read.")
    files = SnapshotFiles(compared.folder, compared.secrets)
    # Not as a field, since a name may begin or end with a space.
    if not (found := await files.find(compared.new, request.http.query.get("path", "").strip("/"))):
        raise Unseen(NO_SUCH_FILE)
    shown: dict[str, Any] = {"state": state, "found": found, "redact": compared.secrets.redact}
    if not found.is_folder:
        view = await _view(files, found, request.number("page", 1), compared)
        if view.picture and request.field("as") == "picture":
            return web.Response(body=view.picture, content_type=media.media_type(found.name))
        return await request.page("files.html", **shown, file=view, page_lines=paging.PAGE_LINES)
    listed = sorted(
        (await files.within(found)).values(), key=lambda it: (not it.is_folder, it.name.casefold())
    )
    return await request.page("files.html", **shown, page=paging.of_lines(listed, request.number("page", 1)))


async def _view(files: SnapshotFiles, file: Listed, page: int, compared: Compared) -> FileView:
    if file.is_submodule:
        return FileView(instead=f"A submodule, at the commit {file.id[:10]}.")
    if why := compared.why_withheld(file.path):
        return FileView(instead=f"{why} So it isn't shown.")
    if not file.is_readable:
        return FileView(instead=f"Files of over {media.size_in_words(LARGEST_READ)} aren't shown.")
    content = await files.content(file)
    if file.is_link:
        return FileView(instead=f"A symbolic link to {files.secrets.redact(readable(content))}")
    if is_binary(content) and not media.is_picture(file.name):
        return FileView(instead="A binary file.")
    if is_binary(content):
        # Nothing in it can be masked.
        if await asyncio.to_thread(compared.screen.in_content, "image", BytesIO(content)):
            return FileView(instead="This image holds what looks like a secret, so it isn't shown.")
        return FileView(picture=content)
    if not content:
        return FileView(instead="An empty file.")
    return FileView(await page_of_file(file.path, content, files.secrets, page))
