"""What every request passes through: where it came from, who sent it, and how a failure is shown."""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from aiohttp import web

from bot.chat.masking import mask
from bot.console.site import Site
from bot.console.visit import Knock, Visit
from core.errors import Refused, ThreadsmithError
from core.policy.actors import Actor
from core.sessions.verbs.decisions import LoggedRefusal, NotEntitled
from core.sessions.visibility import Unseen, visibility_of
from storage.console import keys
from storage.errors import StorageError

OpenPage = Callable[[Knock], Awaitable[web.StreamResponse]]
Page = Callable[[Visit], Awaitable[web.StreamResponse]]

COOKIE = "threadsmith"
WANTED_COOKIE = "threadsmith_wanted"
WANTED_SECONDS = 900
MOST_FIELDS = 100
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, browsers would send our own forms with a null Origin.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


class Forged(Refused):
    def __init__(self) -> None:
        super().__init__("That form didn't come from this page as it is now. Reload it, and try again.")


async def answer(site: Site, page: OpenPage, request: web.Request) -> web.StreamResponse:
    try:
        response = await page(Knock(site, request, await _form(site, request)))
    except (ThreadsmithError, StorageError) as error:
        response = await _explain(Knock(site, request, {}), error)
    if not response.prepared:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
    return response


def signed_in(page: Page, *, fresh: bool = True) -> OpenPage:
    """Without `fresh`, Slack's word of the last minute will do: it can't be asked every second."""

    async def admit(knock: Knock) -> web.StreamResponse:
        site, cookie = knock.site, knock.request.cookies.get(COOKIE, "")
        if not (holder := await site.database.read(lambda tx: keys.holder(tx, keys.Kind.COOKIE, cookie))):
            return await _ask_to_sign_in(knock)
        token = hashlib.sha256(f"form {cookie}".encode()).hexdigest()
        if knock.request.method == "POST" and not hmac.compare_digest(
            token.encode(), knock.field("form_token").encode()
        ):
            raise Forged
        actor, channels = await identify(site, holder, fresh=fresh)
        sight = visibility_of(site.verbs.governance, actor, channels)
        visit = Visit(site, knock.request, knock.form, actor, sight, token)
        try:
            return await page(visit)
        except (ThreadsmithError, StorageError) as error:
            if isinstance(error, LoggedRefusal):
                await visit.write(error.record)
            return await _explain(visit, error)

    return admit


async def identify(site: Site, holder: str, *, fresh: bool) -> tuple[Actor, tuple[str, ...]]:
    if configured := site.verbs.governance.identities.clients.get(holder):
        return configured, ()
    actor, channels = await asyncio.gather(
        site.chat.person(holder, fresh=fresh), site.chat.channels_of(holder, fresh=fresh)
    )
    return actor, tuple(channels)


def set_cookie(site: Site, response: web.Response, name: str, value: str, seconds: int) -> None:
    # Lax rather than Strict, or a link in Slack would arrive signed out.
    is_https = site.public_url.scheme == "https"
    response.set_cookie(
        name, value, max_age=seconds, path=site.root, httponly=True, samesite="Lax", secure=is_https
    )


async def _form(site: Site, request: web.Request) -> dict[str, list[str]]:
    if request.method != "POST":
        return {}
    if not _is_from_us(site, request):
        raise Forged
    try:
        return parse_qs((await request.read()).decode(), max_num_fields=MOST_FIELDS)
    except ValueError:
        raise Refused("That form can't be read. Reload the page, and try again.") from None


def _is_from_us(site: Site, request: web.Request) -> bool:
    if whence := request.headers.get("Sec-Fetch-Site"):
        return whence == "same-origin"
    # Browsers send that header only over HTTPS and to localhost.
    origin = request.headers.get("Origin")
    ours = (request.host, site.public_url.host_port_subcomponent)
    return origin is None or origin.partition("://")[2] in ours


async def _ask_to_sign_in(knock: Knock) -> web.Response:
    if knock.is_scripted:
        return web.Response(status=401, text="You are signed out. Sign in again in another tab.")
    response = await knock.page("signed_out.html", status=401, is_spent=False)
    if wanted := knock.request.match_info.get("session"):
        set_cookie(knock.site, response, WANTED_COOKIE, wanted, WANTED_SECONDS)
    return response


async def _explain(knock: Knock, error: Exception) -> web.Response:
    match error:
        case Unseen():
            status, heading = 404, "Not found"
        case Forged() | NotEntitled():
            status, heading = 403, "Not allowed"
        case Refused():
            status, heading = 400, "That didn't work"
        case _:
            status, heading = 503, "Not available now"
    if knock.is_scripted:
        return web.Response(status=status, text=mask(str(error)))
    return await knock.page("problem.html", status=status, heading=heading, cause=str(error))
