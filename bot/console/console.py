"""The console's routes. A page is signed in unless it is listed as open."""

import sys
from functools import partial

from aiohttp import web
from yarl import URL

from bot.console.guard import OpenPage, Page, answer, signed_in
from bot.console.pages import (
    artifacts,
    assets,
    changes,
    decisions,
    insights,
    schedules,
    session,
    sessions,
    signing_in,
    steering,
)
from bot.console.site import Site
from bot.console_links import ROOT, TERMS, note_address, sign_in_link
from bot.hints import with_program_path
from core.config.people import CONSOLE_OPERATOR
from core.config.settings import Server
from storage.database import Transaction

_SESSION = "/sessions/{session:[a-z0-9_]+}"
_WAIT = "/waits/{wait:[a-z0-9_]+}"
_ARTIFACT = "/artifacts/{artifact:[a-z0-9_]+}"

_OPEN: tuple[tuple[str, str, OpenPage], ...] = (
    ("GET", "/login/{key}", signing_in.offer),
    ("POST", "/login/{key}", signing_in.sign_in),
    ("GET", "/static/{name}", assets.send),
)
_PAGES: tuple[tuple[str, str, Page], ...] = (
    ("GET", "/", sessions.listing),
    ("POST", "/logout", signing_in.sign_out),
    ("POST", "/sessions", steering.start),
    ("GET", _SESSION, session.show),
    ("GET", _SESSION + "/output/{seq:[0-9]{1,9}}", session.output),
    ("GET", _SESSION + "/changes", changes.diff),
    ("GET", _SESSION + "/checks", changes.reports),
    ("GET", _SESSION + "/checks/{log:[a-z0-9_]+}", changes.check_log),
    ("GET", _SESSION + "/artifacts", artifacts.of_session),
    ("POST", _SESSION + "/messages", steering.send),
    ("POST", _SESSION + "/actions", steering.act),
    ("GET", _WAIT, decisions.preview),
    ("POST", _WAIT, decisions.settle),
    ("GET", "/artifacts", artifacts.listing),
    ("GET", _ARTIFACT, artifacts.show),
    ("GET", _ARTIFACT + "/file", artifacts.download),
    ("POST", _ARTIFACT, artifacts.act),
    ("GET", "/schedules", schedules.listing),
    ("POST", "/schedules", schedules.add),
    ("POST", "/schedules/{schedule:[0-9]{1,9}}", schedules.act),
    ("GET", "/insights", insights.show),
)


def console_routes(site: Site) -> list[web.RouteDef]:
    pages = [
        *_OPEN,
        *((method, path, signed_in(page)) for method, path, page in _PAGES),
        ("GET", _SESSION + "/live", signed_in(session.live, fresh=False)),
    ]
    routes = [web.route(method, ROOT + path, partial(answer, site, page)) for method, path, page in pages]
    return routes + [web.get(path, partial(answer, site, signing_in.enter)) for path in ("/", ROOT)]


async def open_console(site: Site, address: URL) -> None:
    await site.database.write(lambda tx: note_address(tx, address))
    if not site.chat.is_connected:
        server, on_terminal = site.settings.server, sys.stdout.isatty()
        print(await site.database.write(lambda tx: _welcome(tx, server, on_terminal)), flush=True)


def _welcome(tx: Transaction, server: Server, on_terminal: bool) -> str:
    """Anything but a terminal may be a log, whose readers must not become the operator."""
    if not on_terminal:
        return "To sign in to the console, run `threadsmith login` on this machine."
    link = sign_in_link(tx, server, CONSOLE_OPERATOR)
    return with_program_path(
        f"\nSign in to the console:\n\n    {link}\n\n{TERMS} `threadsmith login` makes another.\n"
    )
