"""The console's routes. A page needs a sign-in unless it is listed as open."""

import asyncio
import sys
from functools import partial

from aiohttp import web
from yarl import URL

from bot.console import rendering
from bot.console.guard import OpenHandler, SignedInHandler, answer, signed_in
from bot.console.pages import (
    artifacts,
    changes,
    commands,
    diff,
    files,
    insights,
    review,
    schedules,
    session,
    sessions,
    signing_in,
    stream,
    waiting,
)
from bot.console.request import ConsoleRequest, ConsoleServices
from bot.console_links import ROOT, TERMS, note_address, sign_in_link
from bot.hints import with_program_path
from bot.oidc import CALLBACK
from core.artifacts.media import media_type
from core.config.people import CONSOLE_OPERATOR, is_console_id
from core.config.settings import Server
from core.sessions.visibility import Unseen
from storage.console import keys
from storage.database import Transaction

_SESSION = "/sessions/{session:[a-z0-9_]+}"
_WAIT = "/waits/{wait:[a-z0-9_]+}"
_SCHEDULE = "/schedules/{schedule:[0-9]{1,9}}"
_ARTIFACT = "/artifacts/{artifact:[a-z0-9_]+}"


async def _send_asset(request: ConsoleRequest) -> web.Response:
    name = request.http.match_info["name"]
    if not (content := (await asyncio.to_thread(rendering.assets)).get(name)):
        raise Unseen("There is no such file.")
    headers = {"Content-Type": media_type(name)}
    # During an upgrade, a page may come from a node with other files.
    if request.http.match_info["edition"] == rendering.edition():
        headers["Cache-Control"] = "max-age=31536000, immutable"
    return web.Response(body=content, headers=headers)


_OPEN: tuple[tuple[str, str, OpenHandler], ...] = (
    ("GET", "/login/{key}", signing_in.offer),
    ("POST", "/login/{key}", signing_in.sign_in),
    ("GET", "/oidc/start", signing_in.go_to_provider),
    ("GET", CALLBACK, signing_in.return_from_provider),
    ("GET", "/static/{edition}/{name}", _send_asset),
)
_PAGES: tuple[tuple[str, str, SignedInHandler], ...] = (
    ("GET", "/", sessions.listing),
    ("POST", "/logout", signing_in.sign_out),
    ("GET", "/suggestions", commands.suggest),
    ("GET", _SESSION, session.show),
    ("GET", _SESSION + "/output/{seq:[0-9]{1,9}}", session.output),
    ("GET", _SESSION + "/changes", diff.show),
    ("GET", _SESSION + "/changes/part", diff.part),
    ("GET", _SESSION + "/changes/image", diff.image),
    ("GET", _SESSION + "/patch", diff.patch),
    ("POST", _SESSION + "/review", review.send),
    ("POST", _SESSION + "/review/comments", review.add_comment),
    ("POST", _SESSION + "/review/comment", review.change_comment),
    ("GET", _SESSION + "/files", files.show),
    ("GET", _SESSION + "/checks", changes.reports),
    ("GET", _SESSION + "/checks/{log:[a-z0-9_]+}", changes.check_log),
    ("GET", _SESSION + "/artifacts", artifacts.of_session),
    ("GET", _SESSION + "/suggestions", commands.suggest),
    ("POST", "/press", commands.press),
    ("GET", _WAIT, session.whole_approval),
    ("GET", "/artifacts", artifacts.listing),
    ("GET", _ARTIFACT, artifacts.show),
    ("GET", _ARTIFACT + "/file", artifacts.download),
    ("GET", "/schedules", schedules.listing),
    ("POST", "/schedules", schedules.add),
    ("GET", "/schedules/preview", schedules.preview),
    ("GET", _SCHEDULE, schedules.show),
    ("POST", _SCHEDULE, schedules.act),
    ("GET", _SCHEDULE + "/preview", schedules.preview),
    ("POST", _SCHEDULE + "/edit", schedules.edit),
    ("GET", "/insights", insights.show),
)


def console_routes(services: ConsoleServices) -> list[web.RouteDef]:
    pages = [
        *_OPEN,
        *((method, path, signed_in(page)) for method, path, page in _PAGES),
        ("POST", "/sessions", signed_in(commands.start, takes_files=True)),
        ("POST", _SESSION + "/messages", signed_in(commands.send, takes_files=True)),
        ("GET", "/waiting", signed_in(waiting.latest, fresh=False)),
        ("GET", _SESSION + "/review", signed_in(review.refresh, fresh=False)),
        ("GET", _SESSION + "/live", signed_in(session.live, fresh=False)),
        ("GET", _SESSION + "/stream", signed_in(stream.show, fresh=False)),
    ]
    routes = [web.route(method, ROOT + path, partial(answer, services, page)) for method, path, page in pages]
    return routes + [web.get(path, partial(answer, services, signing_in.enter)) for path in ("/", ROOT)]


async def open_console(services: ConsoleServices, address: URL) -> None:
    await services.database.write(lambda tx: note_address(tx, address))
    await sign_out_the_removed(services)
    if not services.chat.has_chat:
        server, on_terminal = services.settings.server, sys.stdout.isatty()
        print(await services.database.write(lambda tx: welcome(tx, server, on_terminal)), flush=True)


async def sign_out_the_removed(services: ConsoleServices) -> None:
    await services.database.write(lambda tx: _sign_out_the_removed(tx, services))


def _sign_out_the_removed(tx: Transaction, services: ConsoleServices) -> None:
    """For good, or their cookie would work again for whoever is next given that name."""
    roster = services.verbs.governance.identities.refresh(tx)
    for holder in filter(is_console_id, keys.holders(tx)):
        if not roster.signed_in_as(holder):
            keys.revoke(tx, holder)


def welcome(tx: Transaction, server: Server, on_terminal: bool) -> str:
    """Anything but a terminal may be a log, whose readers must not become the operator."""
    if not on_terminal:
        return "To sign in to the console, run `threadsmith login` on this machine."
    link = sign_in_link(tx, server, CONSOLE_OPERATOR)
    return with_program_path(
        f"\nSign in to the console:\n\n    {link}\n\n{TERMS} `threadsmith login` makes another.\n"
    )
