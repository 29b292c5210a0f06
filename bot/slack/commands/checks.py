"""`check`, and the buttons that attach a check's log and accept changed tests."""

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Upload
from bot.slack.text.safety import mask
from bot.slack.views import blocks
from core.errors import Refused
from core.sessions.verbs import changed_tests
from storage.chat import outbox, threads
from storage.database import Transaction
from storage.projects import checks


def _check(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content | None:
    return invocation.order(tx, "check", "check", {})


def press_accept(tx: Transaction, pressing: Pressing) -> Content | None:
    session_id = pressing.run(tx).session_id
    word = changed_tests.accept(tx, pressing.verbs.conversation, session_id, pressing.detail, pressing.actor)
    return blocks.notice(word) if word else None


def press_log(tx: Transaction, pressing: Pressing) -> None:
    run = pressing.run(tx)
    pressing.verbs.governance.require_viewer(run.project, pressing.actor)
    key = f"check-log/{run.id}/{pressing.detail}"
    if outbox.find(tx, key):
        raise Refused("That log has been attached to this thread already.")
    if not (stored := checks.log(tx, run.project, pressing.detail)):
        raise Refused("That log is no longer kept. The next round of checks will have a new one.")
    thread = threads.get(tx, run.session_id)
    upload = Upload(
        channel=thread.channel,
        thread_ts=thread.ts,
        name=f"{stored.name.replace('/', '-')}.log",
        text=mask(stored.log),
    )
    parcels.put(tx, key, upload)


CHECK = Command("check", "Run the project's checks on this thread's files.", _check, needs_thread=True)
