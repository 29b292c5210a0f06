"""`diff` and `undo`, and the buttons under a result."""

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import Command, Invocation, Reply, SlowCommand, order
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Post, Upload
from bot.slack.text.safety import length, mask
from bot.slack.views import blocks
from core.errors import Refused
from storage.chat import threads
from storage.database import Transaction
from storage.ids import new_id

MOST_INLINE_LINES = 60


async def _diff(invocation: Invocation, _arguments: list[str]) -> Reply:
    changes = invocation.verbs.changes
    session = await changes.database.read(lambda tx: invocation.require_session(tx, "diff"))
    invocation.verbs.governance.project(session.project)
    if not (diff := mask(await changes.diff(session))):
        raise Refused("No change has been saved in this thread. That happens when a run ends or waits.")

    def show(tx: Transaction) -> None:
        thread = threads.get(tx, session.id)
        if length(diff) > blocks.CODE_LIMIT or diff.count("\n") > MOST_INLINE_LINES:
            upload = Upload(channel=thread.channel, thread_ts=thread.ts, name="change.diff", text=diff)
            parcels.put(tx, new_id("diff"), upload)
            return
        content = Content(text="This thread's whole change", blocks=(blocks.code(diff, "diff"),), plain=diff)
        parcels.put(tx, new_id("diff"), Post(channel=thread.channel, thread_ts=thread.ts, content=content))

    return show


def _undo(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content | None:
    return invocation.order(tx, "undo", "undo", {})


def press_undo(tx: Transaction, pressing: Pressing) -> Content | None:
    run = pressing.run(tx)
    return order(tx, pressing.verbs, run.session_id, pressing.actor, "undo", {}, basis=pressing.detail)


def press_carry_out(tx: Transaction, pressing: Pressing) -> None:
    run, conversation = pressing.run(tx), pressing.verbs.conversation
    conversation.carry_out_plan(tx, run.session_id, run.id, pressing.actor, is_from_button=True)


DIFF = SlowCommand("diff", "Show this thread's whole change.", _diff, needs_thread=True)
UNDO = Command("undo", "Return to before the last run that changed files.", _undo, needs_thread=True)
