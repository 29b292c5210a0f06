"""What a subcommand is."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.slack.installation import Installation
from bot.slack.outbound.parcels import Content
from bot.slack.places import Place
from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.verbs import Verbs
from storage import sessions
from storage.database import Transaction
from storage.sessions import Session
from storage.slack.threads import Thread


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

    def require_session(self, tx: Transaction, command: str) -> Session:
        if session := self.session(tx):
            return session
        raise Refused(f"That works in a thread that I'm part of. Type !{command} there.")


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    run: Callable[[Transaction, Invocation, list[str]], Content | None]
    """Gets the words after the name. What it returns is shown only to the person."""
    usage: str = ""
    takes: str = ""
    """A pattern for all that may follow the name."""
