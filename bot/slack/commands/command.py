"""What a subcommand is."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from bot.slack.installation import Installation
from bot.slack.outbound.parcels import Content
from bot.slack.places import Place
from bot.verbs import Verbs
from core.errors import Refused
from core.policy.actors import Actor
from storage.chat.threads import Thread
from storage.database import Transaction
from storage.work import sessions
from storage.work.sessions import Session


def order(
    tx: Transaction,
    verbs: Verbs,
    session_id: str,
    actor: Actor,
    tool: str,
    arguments: Mapping[str, object],
    basis: str = "",
) -> Content | None:
    if verbs.conversation.call_tool(tx, session_id, actor, tool, arguments, basis):
        return None
    return Content(text="That will happen as soon as this thread's current run has ended.")


@dataclass(frozen=True)
class Invocation:
    verbs: Verbs
    me: Installation
    place: Place
    thread: Thread | None
    prefix: str
    """How the person began it, so that hints can be typed the same way: `!` or `/smith `."""

    @property
    def actor(self) -> Actor:
        return self.place.actor

    def session(self, tx: Transaction) -> Session | None:
        """This thread's session, if the person may see it."""
        if not self.thread:
            return None
        session = sessions.lock(tx, self.thread.session_id)
        self.verbs.governance.require_viewer(session.project, self.actor)
        return session

    def order(
        self, tx: Transaction, command: str, tool: str, arguments: Mapping[str, object], basis: str = ""
    ) -> Content | None:
        session = self.require_session(tx, command)
        return order(tx, self.verbs, session.id, self.actor, tool, arguments, basis)

    def require_session(self, tx: Transaction, command: str) -> Session:
        if session := self.session(tx):
            return session
        raise Refused(f"That works in a thread that I'm part of. Type !{command} there.")


Reply = Callable[[Transaction], Content | None]
"""A command's writes. What it returns is shown only to the person."""
R = TypeVar("R")


@dataclass(frozen=True)
class Subcommand(Generic[R]):
    name: str
    summary: str
    run: R
    usage: str = ""
    takes: str = ""
    """A pattern for all that may follow the name."""
    needs_thread: bool = False
    verbatim: bool = False
    """It gets all that follows the name as one argument, as typed, not as lower-case words."""
    repeatable: bool = True
    """False if it may have effects outside its transaction."""


class Command(Subcommand[Callable[[Transaction, Invocation, list[str]], Content | None]]):
    """Done in one transaction."""

    async def prepare(self, invocation: Invocation, arguments: list[str]) -> Reply:
        return lambda tx: self.run(tx, invocation, arguments)


class SlowCommand(Subcommand[Callable[[Invocation, list[str]], Awaitable[Reply]]]):
    """Has something to fetch first."""

    async def prepare(self, invocation: Invocation, arguments: list[str]) -> Reply:
        return await self.run(invocation, arguments)


AnyCommand = Command | SlowCommand
