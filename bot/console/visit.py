"""One request to the console, and the ways to answer it."""

import asyncio
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web

from bot.console import rendering
from bot.console.site import Site
from bot.verbs import Verbs
from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.visibility import seen_session
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work.sessions import Session

T = TypeVar("T")
LONGEST_FIELD = 40_000
# A nonce rather than 'self': published artifacts, which the agent wrote, are on this origin too.
POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


@dataclass(frozen=True)
class Knock:
    """A request from anyone."""

    site: Site
    request: web.Request
    form: dict[str, list[str]]

    @property
    def is_scripted(self) -> bool:
        """Sent by our own script, which shows the outcome without leaving the page."""
        return "X-Console" in self.request.headers

    def field(self, name: str) -> str:
        sent = self.form.get(name, [""])[0] if self.form else self.request.query.get(name, "")
        if len(sent) > LONGEST_FIELD:
            raise Refused(f"That is over {LONGEST_FIELD:,} characters. Shorten it, and send it again.")
        return re.sub("[\0\ufeff]", "", sent).replace("\r\n", "\n").strip()

    def number(self, name: str, default: int) -> int:
        found = re.fullmatch("[1-9][0-9]{0,6}", self.field(name))
        return int(found[0]) if found else default

    async def page(self, template: str, *, status: int = 200, **shown: object) -> web.Response:
        nonce = secrets.token_hex(16)
        shown |= {"visit": self, "root": self.site.root, "nonce": nonce}
        html = await asyncio.to_thread(rendering.render, template, shown)
        headers = {"Content-Security-Policy": POLICY.format(nonce)}
        return web.Response(text=html, status=status, content_type="text/html", headers=headers)

    def go_to(self, path: str, note: str | None = None) -> web.Response:
        location = self.site.root + path
        if self.is_scripted:
            return web.json_response({"location": location, "note": note})
        return web.Response(status=303, headers={"Location": location})


@dataclass(frozen=True)
class Visit(Knock):
    """A request from someone who is signed in, with their rights as they are now."""

    actor: Actor
    sight: Visibility
    form_token: str

    @property
    def verbs(self) -> Verbs:
        return self.site.verbs

    @property
    def usable_projects(self) -> list[str]:
        return [name for name in self.sight.projects if self.verbs.governance.may_use(name, self.actor)]

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self.site.database.read(work)

    async def write(self, work: Callable[[Transaction], T]) -> T:
        return await self.site.database.write(work)

    def session(self, tx: Transaction) -> Session:
        return seen_session(tx, self.sight, self.request.match_info["session"])
