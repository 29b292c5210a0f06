"""Trades a one-time link for a cookie."""

import re

from aiohttp import web

from bot.console.guard import COOKIE, WANTED_COOKIE, identify, set_cookie
from bot.console.visit import Knock, Visit
from storage.console import keys
from storage.database import Transaction

SIGNED_IN_SECONDS = 7 * 86400


async def enter(knock: Knock) -> web.Response:
    return knock.go_to("/")


async def offer(knock: Knock) -> web.Response:
    """Link previewers and mail scanners fetch a link too, so only the button spends it."""
    key = knock.request.match_info["key"]
    if not (holder := await knock.site.database.read(lambda tx: keys.holder(tx, keys.Kind.LINK, key))):
        return await _spent(knock)
    actor, _ = await identify(knock.site, holder, fresh=False)
    return await knock.page("sign_in.html", name=actor.name)


async def sign_in(knock: Knock) -> web.Response:
    cookies = knock.request.cookies

    def trade(tx: Transaction) -> str | None:
        if not (holder := keys.spend(tx, keys.Kind.LINK, knock.request.match_info["key"])):
            return None
        keys.spend(tx, keys.Kind.COOKIE, cookies.get(COOKIE, ""))
        return keys.issue(tx, keys.Kind.COOKIE, holder, SIGNED_IN_SECONDS)

    if not (cookie := await knock.site.database.write(trade)):
        return await _spent(knock)
    wanted = re.fullmatch("[a-z0-9_]+", cookies.get(WANTED_COOKIE, ""))
    response = knock.go_to(f"/sessions/{wanted[0]}" if wanted else "/")
    set_cookie(knock.site, response, COOKIE, cookie, SIGNED_IN_SECONDS)
    set_cookie(knock.site, response, WANTED_COOKIE, "", 0)
    return response


async def sign_out(visit: Visit) -> web.Response:
    await visit.write(lambda tx: keys.spend(tx, keys.Kind.COOKIE, visit.request.cookies[COOKIE]))
    response = visit.go_to("/")
    set_cookie(visit.site, response, COOKIE, "", 0)
    return response


async def _spent(knock: Knock) -> web.Response:
    return await knock.page("signed_out.html", status=410, is_spent=True)
