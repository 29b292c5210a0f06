"""Trades a one-time link for a cookie."""

import re

from aiohttp import web

from bot.console.guard import COOKIE, WANTED_COOKIE, identify, set_cookie
from bot.console.request import ConsoleRequest, SignedInRequest
from storage.console import keys
from storage.database import Transaction

SIGNED_IN_SECONDS = 7 * 86400


async def enter(request: ConsoleRequest) -> web.Response:
    return request.go_to("/")


async def offer(request: ConsoleRequest) -> web.Response:
    """Link previewers and mail scanners fetch a link too, so only the button spends it."""
    key = request.http.match_info["key"]
    if not (holder := await request.services.database.read(lambda tx: keys.holder(tx, keys.Kind.LINK, key))):
        return await _spent(request)
    actor, _ = await identify(request.services, holder, fresh=False)
    return await request.page("sign_in.html", name=actor.name)


async def sign_in(request: ConsoleRequest) -> web.Response:
    cookies = request.http.cookies

    def trade(tx: Transaction) -> str | None:
        if not (holder := keys.spend(tx, keys.Kind.LINK, request.http.match_info["key"])):
            return None
        keys.spend(tx, keys.Kind.COOKIE, cookies.get(COOKIE, ""))
        return keys.issue(tx, keys.Kind.COOKIE, holder, SIGNED_IN_SECONDS)

    if not (cookie := await request.services.database.write(trade)):
        return await _spent(request)
    wanted = re.fullmatch("[a-z0-9_]+", cookies.get(WANTED_COOKIE, ""))
    response = request.go_to(f"/sessions/{wanted[0]}" if wanted else "/")
    set_cookie(request.services, response, COOKIE, cookie, SIGNED_IN_SECONDS)
    set_cookie(request.services, response, WANTED_COOKIE, "", 0)
    return response


async def sign_out(request: SignedInRequest) -> web.Response:
    await request.write(lambda tx: keys.spend(tx, keys.Kind.COOKIE, request.http.cookies[COOKIE]))
    response = request.go_to("/")
    set_cookie(request.services, response, COOKIE, "", 0)
    return response


async def _spent(request: ConsoleRequest) -> web.Response:
    return await request.page("signed_out.html", status=410, is_spent=True)
