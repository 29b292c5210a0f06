"""What every request passes through: where it came from, who sent it, and how a failure is shown."""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from aiohttp import web

from bot.console.request import ConsoleRequest, ConsoleServices, SignedInRequest
from core.errors import Refused, ThreadsmithError
from core.policy.actors import Actor
from core.screen.masking import mask
from core.sessions.verbs.decisions import NotEntitled
from core.sessions.visibility import Unseen, visibility_of
from storage.console import keys
from storage.errors import StorageError

OpenHandler = Callable[[ConsoleRequest], Awaitable[web.StreamResponse]]
SignedInHandler = Callable[[SignedInRequest], Awaitable[web.StreamResponse]]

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


class ForgedForm(Refused):
    def __init__(self) -> None:
        super().__init__("That form didn't come from this page as it is now. Reload it, and try again.")


async def answer(services: ConsoleServices, page: OpenHandler, http: web.Request) -> web.StreamResponse:
    try:
        response = await page(ConsoleRequest(services, http, await _form(services, http)))
    except (ThreadsmithError, StorageError) as error:
        response = await _explain(ConsoleRequest(services, http, {}), error)
    if not response.prepared:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
    return response


def signed_in(page: SignedInHandler, *, fresh: bool = True) -> OpenHandler:
    """Without `fresh`, what the chat said within the last minute will do: it can't be asked every second."""

    async def admit(request: ConsoleRequest) -> web.StreamResponse:
        services, cookie = request.services, request.http.cookies.get(COOKIE, "")
        if not (holder := await services.database.read(lambda tx: keys.holder(tx, keys.Kind.COOKIE, cookie))):
            return await _ask_to_sign_in(request)
        token = hashlib.sha256(f"form {cookie}".encode()).hexdigest()
        if request.http.method == "POST" and not hmac.compare_digest(
            token.encode(), request.field("form_token").encode()
        ):
            raise ForgedForm
        actor, channels = await identify(services, holder, fresh=fresh)
        visibility = visibility_of(services.verbs.governance, actor, channels)
        identified = SignedInRequest(services, request.http, request.form, actor, visibility, token)
        try:
            return await page(identified)
        except (ThreadsmithError, StorageError) as error:
            return await _explain(identified, error)

    return admit


async def identify(services: ConsoleServices, holder: str, *, fresh: bool) -> tuple[Actor, tuple[str, ...]]:
    if configured := services.verbs.governance.identities.clients.get(holder):
        return configured, ()
    actor, channels = await asyncio.gather(
        services.chat.person(holder, fresh=fresh), services.chat.channels_of(holder, fresh=fresh)
    )
    return actor, tuple(channels)


def set_cookie(
    services: ConsoleServices, response: web.Response, name: str, value: str, seconds: int
) -> None:
    # Lax rather than Strict, or a link in a chat would arrive signed out.
    is_https = services.public_url.scheme == "https"
    response.set_cookie(
        name, value, max_age=seconds, path=services.root, httponly=True, samesite="Lax", secure=is_https
    )


async def _form(services: ConsoleServices, http: web.Request) -> dict[str, list[str]]:
    if http.method != "POST":
        return {}
    if not _is_from_us(services, http):
        raise ForgedForm
    try:
        return parse_qs((await http.read()).decode(), max_num_fields=MOST_FIELDS)
    except ValueError:
        raise Refused("That form can't be read. Reload the page, and try again.") from None


def _is_from_us(services: ConsoleServices, http: web.Request) -> bool:
    if whence := http.headers.get("Sec-Fetch-Site"):
        return whence == "same-origin"
    # Browsers send that header only over HTTPS and to localhost.
    origin = http.headers.get("Origin")
    ours = (http.host, services.public_url.host_port_subcomponent)
    return origin is None or origin.partition("://")[2] in ours


async def _ask_to_sign_in(request: ConsoleRequest) -> web.Response:
    if request.is_scripted:
        return web.Response(status=401, text="You are signed out. Sign in again in another tab.")
    response = await request.page("signed_out.html", status=401, is_spent=False)
    if wanted := request.http.match_info.get("session"):
        set_cookie(request.services, response, WANTED_COOKIE, wanted, WANTED_SECONDS)
    return response


async def _explain(request: ConsoleRequest, error: Exception) -> web.Response:
    match error:
        case Unseen():
            status, heading = 404, "Not found"
        case ForgedForm() | NotEntitled():
            status, heading = 403, "Not allowed"
        case Refused():
            status, heading = 400, "That didn't work"
        case _:
            status, heading = 503, "Not available now"
    if request.is_scripted:
        return web.Response(status=status, text=mask(str(error)))
    return await request.page("problem.html", status=status, heading=heading, cause=str(error))
