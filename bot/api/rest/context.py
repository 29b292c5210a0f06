"""One authenticated request. Handlers look things up through it, so they find only what is visible."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from aiohttp import web

from bot.api.auth import TokenAuth
from bot.api.inputs import ListQuery
from bot.api.problems import ProblemError
from bot.api.rest.watches import Watches
from bot.api.server import STOPPING
from bot.chat.chat import Chat
from bot.chat.commands.registry import Commands
from bot.chat.platform import Channel
from bot.verbs import Verbs
from core.errors import Refused
from core.policy.actors import Actor, ActorKind
from core.sessions.verbs.decisions import NotEntitled, write_verb
from core.sessions.visibility import Unseen, seen_session, visibility_of
from storage.database import Database, Transaction
from storage.files.blobs import Blobs
from storage.listings import Window
from storage.visibility import Visibility
from storage.work import runs, sessions
from storage.work.runs import Run
from storage.work.sessions import Session


class Owned(Protocol):
    @property
    def session_id(self) -> str: ...


T = TypeVar("T", bound=Owned)
R = TypeVar("R")
_NOBODY = Actor(id="nobody", name="nobody", standing=ActorKind.CLIENT)


@dataclass(frozen=True)
class ApiServices:
    database: Database
    verbs: Verbs
    chat: Chat
    commands: Commands
    blobs: Blobs
    tools: Collection[str]


@dataclass(frozen=True)
class RequestContext(ApiServices):
    auth: TokenAuth
    watches: Watches
    request: web.Request
    actor: Actor

    @property
    def visibility(self) -> Visibility:
        """As of now: a stream or a wait may outlast its token, or one of its projects."""
        return visibility_of(self.verbs.governance, self.auth.holder(self.request) or _NOBODY)

    @property
    def id(self) -> str:
        """The one in the path."""
        named = self.request.match_info["id"]
        return named if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", named) else ""

    @property
    def is_over(self) -> bool:
        """The client has gone, or the service is stopping."""
        transport = self.request.transport
        return not transport or transport.is_closing() or self.request.app[STOPPING].is_set()

    def window(self, listing: ListQuery) -> Window:
        wanted = listing.model_dump()
        owner = self.actor.id if wanted.pop("mine", False) else None
        return Window(self.visibility, owner=owner, **wanted)

    def session(self, tx: Transaction, session_id: str | None = None) -> Session:
        return seen_session(tx, self.visibility, session_id or self.id)

    def run(self, tx: Transaction) -> Run:
        return self.seen(tx, "run", runs.find(tx, self.id))

    def seen(self, tx: Transaction, noun: str, found: T | None) -> T:
        if found:
            session = sessions.get(tx, found.session_id)
            if self.visibility.covers(tx, session.parent_id or session.id):
                return found
        raise unseen(noun)

    def project(self, named: str | None) -> str:
        own = self.actor.projects
        if not named and len(own) > 1:
            raise ProblemError(400, f"Say which project it is for. This token has: {', '.join(own)}.")
        if named and named not in own:
            raise ProblemError(403, f"{named[:64]!r} isn't among this token's projects: {', '.join(own)}.")
        return named or own[0]

    async def decide(self, decision: Callable[[Transaction], R]) -> R:
        """A write whose refusal may belong in the log."""
        try:
            return await write_verb(self.database, decision)
        except NotEntitled:
            if self.actor.approver:
                raise
            raise ProblemError(
                403, "This token isn't an approver. Use one that has approver = true."
            ) from None

    async def channel(self, named: str | None, project: str) -> Channel | None:
        with refusing_with(400):
            return await self.chat.channel(named, project) if named else None


def unseen(noun: str) -> Unseen:
    return Unseen(f"There is no such {noun}, or it isn't yours to see.")


@contextmanager
def refusing_with(status: int) -> Iterator[None]:
    """For a refusal that is no conflict with how things stand."""
    try:
        yield
    except Refused as refusal:
        raise ProblemError(status, str(refusal)) from None
