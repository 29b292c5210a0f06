"""`fork`."""

from bot.slack.commands.command import Invocation, Reply, SlowCommand
from bot.slack.tellers import roots
from core.sessions.visibility import visibility_of
from storage.database import Transaction
from storage.work import sessions


async def _fork(invocation: Invocation, _arguments: list[str]) -> Reply:
    actor, channel = invocation.actor, invocation.place.channel
    is_private = await invocation.place.directory.is_private(channel)

    def fork(tx: Transaction) -> None:
        source = invocation.require_session(tx, "fork")
        sight = visibility_of(invocation.verbs.governance, actor, [channel])
        session = invocation.verbs.forks.fork(tx, actor, sight, source.id)
        # The channel may have been made private since the source began.
        sessions.update(tx, session.id, private=session.private or is_private)
        heading = f"{actor.name}'s fork of “{source.title}”"
        roots.announce(tx, roots.reserve(tx, session.id, channel, heading, actor.id))

    return fork


FORK = SlowCommand("fork", "Carry on in a new thread, from the same point.", _fork, needs_thread=True)
