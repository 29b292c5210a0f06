"""`stop`: this thread's run, or outside a thread the person's runs in the channel."""

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks, wording
from core.errors import Refused
from core.sessions import requesters
from storage.chat import threads
from storage.database import Transaction


def _run(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content | None:
    conversation, actor = invocation.verbs.conversation, invocation.actor
    if invocation.thread:
        conversation.cancel(tx, invocation.thread.session_id, actor)
        return None
    own = [
        run
        for run in threads.active_runs(tx, invocation.place.channel)
        if requesters.starter(run).id == actor.id
    ]
    if not own:
        raise Refused("You have nothing running in this channel. To stop any run, type !stop in its thread.")
    for run in own:
        conversation.cancel(tx, run.session_id, actor)
    return blocks.notice(f"Stopping {wording.count(len(own), 'run')} of yours in this channel.")


STOP = Command("stop", "Stop this thread's run, or your runs in this channel.", _run)
