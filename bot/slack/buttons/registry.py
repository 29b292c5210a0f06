"""What each button does."""

from bot.slack.buttons import artifacts, picker, waits
from bot.slack.buttons.button import Handler
from bot.slack.commands import changes, checks, grants, pull_request, setup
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
    Press.NEW_LINK: artifacts.new_link,
    Press.REVOKE_LINK: artifacts.revoke,
    Press.PUBLISH_ARTIFACT: artifacts.publish,
    Press.ATTACH_ARTIFACT: artifacts.attach,
    Press.CHECK_LOG: checks.press_log,
    Press.ACCEPT_TESTS: checks.press_accept,
    Press.PULL_REQUEST: pull_request.press,
    Press.DRAFT_SETUP: setup.press_draft,
    Press.USE_SETUP: setup.press_use,
    Press.PROPOSE_SETUP: setup.press_propose,
}
