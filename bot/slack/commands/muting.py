"""`mute` and `unmute`: whether replies without a mention reach the agent."""

from functools import partial

from bot.slack.commands.command import Command, Invocation
from bot.slack.inbound.talk import editing_talk
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks
from storage.database import Transaction


def _set(tx: Transaction, invocation: Invocation, _arguments: list[str], *, muted: bool) -> Content:
    session = invocation.require_session(tx, "mute" if muted else "unmute")
    with editing_talk(tx, session.id) as talk:
        talk.muted = muted
        # Everyone else is told afresh, should they reply and not be heard.
        talk.hinted = {invocation.actor.id} if muted else set()
    if muted:
        return blocks.notice("Muted: in this thread I now act only when I'm mentioned. !unmute undoes that.")
    return blocks.notice("Unmuted: replies reach me again without a mention.")


MUTE = Command("mute", "Act only on mentions.", partial(_set, muted=True), needs_thread=True)
UNMUTE = Command(
    "unmute", "Take replies without a mention again.", partial(_set, muted=False), needs_thread=True
)
