"""The Changes page, the parts of it that load on request, its images, and the patch."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from io import BytesIO
from urllib.parse import urlencode

from aiohttp import web
from markupsafe import Markup

from bot.chat.text import reveal
from bot.console import paging
from bot.console.diffs import files as views
from bot.console.diffs.source import shown_name
from bot.console.pages import review
from bot.console.pages.sessions import SessionStatus, state_of
from bot.console.request import SignedInRequest
from core.errors import Refused
from core.git.comparison import ChangedFile, blob_sizes, read_blobs
from core.screen.masking import mask, mask_bytes
from core.sessions.changes import Compared, HoldsSecrets
from core.sessions.events import MessageReceived, RunEnded, RunOpened
from core.sessions.visibility import Unseen
from core.text import headline

MOST_LISTED = 3000
"""Beside one page of diffs. The list goes on beside later pages."""
LEADING_ROWS = 100
# An SVG file that is opened by itself runs nothing, and fetches nothing.
_IMAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"
)


@dataclass(frozen=True)
class RunChoice:
    id: str
    label: str


@dataclass(frozen=True)
class Links:
    """To the same comparison. Those within a page stay with its snapshot, whatever runs do meanwhile."""

    session: str
    compared: Compared

    def page(self, **query: object) -> str:
        query = ({"run": self.compared.run_id} if self.compared.run_id else {}) | query
        return f"{self.session}/changes" + f"?{urlencode(query)}" * bool(query)

    def pinned(self, path: str, **query: object) -> str:
        run = {"run": self.compared.run_id} if self.compared.run_id else {}
        return f"{self.session}/{path}?{urlencode(run | {'at': self.compared.seq} | query)}"

    def rows(self, number: int, window: range, opened: range | None = None) -> str:
        spans = {
            name: f"{each.start}-{each.stop}" for name, each in (("rows", window), ("open", opened)) if each
        }
        return self.pinned("changes/part", number=number, **spans)


async def show(request: SignedInRequest) -> web.Response:
    state, compared = await _compared(request)
    if not compared:
        beside = await review.beside_diff(request, state, None)
        return await request.page("changes.html", state=state, compared=None, files=[], runs=[], **beside)
    files = await _in_order(compared)
    starts, links = views.page_starts(files), _links(request, compared)
    number = min(request.number("page", 1), len(starts))
    if wanted := request.http.query.get("file"):
        found = await asyncio.to_thread(_place_of, wanted, files, compared)
        if found is not None:
            place = links.page(page=bisect_right(starts, found))
            return web.Response(status=303, headers={"Location": f"{place}#f{found}"})
    on_page = range(starts[number - 1], [*starts, len(files)][number])
    first = on_page.start // MOST_LISTED * MOST_LISTED
    listed = range(first, min(max(first + MOST_LISTED, on_page.stop), len(files)))
    shown, index, beside = await asyncio.gather(
        views.page_of(compared, {at: files[at] for at in on_page}),
        asyncio.to_thread(_index, files, listed, starts, number, links),
        review.beside_diff(request, state, compared),
    )
    return await request.page(
        "changes.html",
        state=state,
        compared=compared,
        links=links,
        runs=_runs(compared),
        files=files,
        added=sum(each.added or 0 for each in files),
        removed=sum(each.removed or 0 for each in files),
        page=paging.Paged(shown, number, number < len(starts), len(starts)),
        index=index,
        listed=listed,
        starts=starts,
        page_of=lambda at: bisect_right(starts, at),
        not_run=review.lines_not_run(compared),
        **beside,
    )


async def part(request: SignedInRequest) -> web.Response:
    """Rows of one file: for the script to put in their place, or else as a page."""
    state, compared, number, file = await _file(request)
    window, opened = _rows(request, "rows") or views.EVERYTHING, _rows(request, "open")
    if not request.is_scripted:
        start = (opened or window).start
        window = range(max(0, start - LEADING_ROWS), views.EVERYTHING.stop)
    view = await views.part_of(compared, number, file, window, opened)
    return await request.page(
        "diff_rows.html" if request.is_scripted else "diff_file.html",
        state=state,
        compared=compared,
        links=_links(request, compared),
        view=view,
        window=window,
        not_run=review.lines_not_run(compared),
    )


async def image(request: SignedInRequest) -> web.Response:
    _, compared, _, file = await _file(request)
    version = file.old if request.field("side") == "old" else file.new
    kind = version and views.picture_type(version.path)
    sizes = await blob_sizes(compared.folder, [version.id] if version else [])
    if not (version and kind and 0 < sizes.get(version.id, 0) <= views.LARGEST_SHOWN):
        raise Unseen("There is no such image.")
    content = (await read_blobs(compared.folder, [version.id]))[version.id]
    if "svg" in kind:
        content = await asyncio.to_thread(lambda: mask_bytes(compared.secrets.redact_bytes(content)))
    if await asyncio.to_thread(compared.screen.in_content, "image", BytesIO(content)):
        raise Refused("This image holds what looks like a secret, so it isn't shown.")
    headers = {"Content-Security-Policy": _IMAGE_POLICY, "Content-Disposition": "attachment"}
    return web.Response(body=content, content_type=kind, headers=headers)


async def patch(request: SignedInRequest) -> web.Response:
    state, compared = await _compared(request)
    if not compared:
        raise Refused("Nothing has changed, so there is no patch.")
    is_partial = request.field("without") == "secrets"
    try:
        content = await compared.patch(without_secrets=is_partial)
    except HoldsSecrets as refusal:
        links = _links(request, compared)
        return await request.page(
            "patch_withheld.html", status=409, state=state, links=links, refusal=refusal
        )
    name = f"{compared.run_id or state.session.id}{'-partial' * is_partial}.patch"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=content, content_type="application/octet-stream", headers=headers)


async def _compared(request: SignedInRequest) -> tuple[SessionStatus, Compared | None]:
    state = await request.read(lambda tx: state_of(tx, request.session(tx)))
    run_id, seq = request.field("run") or None, request.number("at", 0) or None
    compared = await request.verbs.changes.compared(state.session, run_id, seq)
    if run_id and not compared:
        raise Unseen("This session has no such run, or that run saved no files.")
    return state, compared


async def _file(request: SignedInRequest) -> tuple[SessionStatus, Compared, int, ChangedFile]:
    state, compared = await _compared(request)
    files = await _in_order(compared) if compared else []
    number = re.fullmatch("[0-9]{1,7}", request.field("number"))
    if not (compared and number and int(number[0]) < len(files)):
        raise Unseen("The change has no such file.")
    return state, compared, int(number[0]), files[int(number[0])]


async def _in_order(compared: Compared) -> list[ChangedFile]:
    """A folder's own files before its folders, as the list beside them has it."""
    return sorted(await compared.files(), key=lambda file: (file.path.split("/")[:-1], file.path))


def _rows(request: SignedInRequest, name: str) -> range:
    found = re.fullmatch("([0-9]{1,9})-([0-9]{1,9})", request.field(name))
    return range(int(found[1]), int(found[2])) if found else views.NOTHING


def _links(request: SignedInRequest, compared: Compared) -> Links:
    return Links(f"{request.services.root}/sessions/{compared.session.id}", compared)


def _place_of(name: str, files: Sequence[ChangedFile], compared: Compared) -> int | None:
    names = (
        (at, shown_name(each.path, compared.secrets))
        for at, file in enumerate(files)
        for each in file.versions
    )
    return next((at for at, each in names if each == name), None)


def _runs(compared: Compared) -> list[RunChoice]:
    """Those that changed files, each by what was asked of it."""
    asked: dict[str | None, str] = {}
    changing, latest = [], ""
    for entry in compared.history.entries:
        match entry.event:
            case MessageReceived(text=text):
                latest = text
            case RunOpened(order=order):
                asked[entry.run_id] = order.call.name.replace("_", " ").capitalize() if order else latest
            case RunEnded(changes=changes) if changes and entry.run_id:
                changing.append(entry.run_id)
    ids = dict.fromkeys([*changing, *filter(None, [compared.run_id])])
    return [
        RunChoice(each, f"Run {number}: {headline(mask(asked.get(each, '')), 60)}".removesuffix(": "))
        for number, each in enumerate(ids, 1)
    ]


def _index(files: Sequence[ChangedFile], listed: range, starts: list[int], page: int, links: Links) -> Markup:
    """The list of files, under their folders. A template takes ten times as long over thousands."""
    folders: dict[str, list[str]] = {}
    places = ["" if each == page else escape(links.page(page=each)) for each in range(len(starts) + 1)]
    for at in listed:
        file = files[at]
        folder, _, name = escape(reveal(shown_name(file.path, links.compared.secrets))).rpartition("/")
        counts = [f'<span class="plus">+{file.added}</span>'] * bool(file.added)
        counts += [f'<span class="minus">−{file.removed}</span>'] * bool(file.removed)
        about = " ".join(counts) or ("binary" if file.added is None else file.mode_in_words)
        folders.setdefault(folder, []).append(
            f'<li><a href="{places[bisect_right(starts, at)]}#f{at}">'
            f'<abbr class="{file.status}" title="{file.status}">{file.status[0].upper()}</abbr>'
            f'<span class="grow">{name}</span> <small>{about}</small></a></li>'
        )
    groups = (
        f"<li>{f'<p>{folder}/</p>' * bool(folder)}<ul>{''.join(rows)}</ul></li>"
        for folder, rows in folders.items()
    )
    return Markup("".join(groups))
