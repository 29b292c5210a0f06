"""What each button does."""

from bot.slack.buttons import picker, waits
from bot.slack.buttons.button import Handler
from bot.slack.commands import changes, checks, grants
from bot.slack.views.blocks import Press

BUTTONS: dict[Press, Handler] = {
    Press.APPROVE: waits.approve,
    Press.GRANT: waits.approve,
    Press.CONTINUE: waits.approve,
    Press.DENY: waits.deny,
    Press.ANSWER: waits.answer,
    Press.STOP: waits.stop,
    Press.PICK_PROJECT: picker.pick,
    Press.REVOKE: grants.press,
    Press.WIDEN: grants.press,
    Press.UNDO: changes.press_undo,
    Press.CARRY_OUT: changes.press_carry_out,
    Press.CHECK_LOG: checks.press_log,
}
