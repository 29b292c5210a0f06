"""Letting through what the screen for secrets stopped."""

from bot.chat.commands.command import Invocation, Pressed, button, subcommand
from bot.chat.message import Message, Press, notice
from core.sessions.verbs import false_alarms
from storage.database import Transaction


@subcommand(
    "allow", "Let through a false alarm about a secret.", usage="ID", takes="[0-9a-f]{12}", needs_thread=True
)
def allow(tx: Transaction, invocation: Invocation) -> Message:
    session_id, conversation = invocation.require_session(tx).id, invocation.verbs.conversation
    false_alarms.let_through(tx, conversation, session_id, invocation.words[0], invocation.actor)
    return notice("Let through.")


@button(Press.LET_THROUGH, session_of=lambda _, session_id: session_id)
def press_let_through(tx: Transaction, invocation: Invocation, pressed: Pressed) -> None:
    conversation = invocation.verbs.conversation
    false_alarms.let_through(tx, conversation, pressed.subject, pressed.detail, invocation.actor)
