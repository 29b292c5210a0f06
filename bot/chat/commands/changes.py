"""`diff`, `undo`, `check` and `pr`, and the buttons under a result."""

from bot.chat.commands.command import QUOTED, Invocation, Pressed, Work, button, of_run, subcommand
from bot.chat.masking import mask
from bot.chat.message import CodeBlock, File, Message, Press, notice
from bot.chat.text import LONGEST_INLINE_CODE, length
from core.errors import Refused
from core.sessions.proposals import TOOL, proposal_arguments, typed_proposal
from core.sessions.verbs import changed_tests
from storage.chat import outbox
from storage.database import Transaction
from storage.ids import new_id
from storage.projects import checks

MOST_INLINE_LINES = 60


@subcommand("diff", "Show this thread's whole change.", needs_thread=True)
async def diff(invocation: Invocation) -> Work:
    session = await invocation.database.read(invocation.require_session)
    invocation.verbs.governance.project(session.project)
    if not (patch := mask(await invocation.verbs.changes.diff(session))):
        raise Refused("No change has been saved in this thread. That happens when a run ends or waits.")
    is_long = length(patch) > LONGEST_INLINE_CODE or patch.count("\n") > MOST_INLINE_LINES
    shown = File("change.diff", patch) if is_long else CodeBlock(patch, "diff")
    message = Message([shown], summary="This thread's whole change", page=f"/sessions/{session.id}/changes")
    return lambda tx: invocation.share(tx, session.id, new_id("diff"), message)


@subcommand("undo", "Return to before the last run that changed files.", needs_thread=True)
def undo(tx: Transaction, invocation: Invocation) -> Message | None:
    return invocation.call_tool(tx, "undo")


@button(Press.UNDO, session_of=of_run)
def press_undo(tx: Transaction, invocation: Invocation, pressed: Pressed) -> Message | None:
    return invocation.call_tool(tx, "undo", basis=pressed.detail, session_id=pressed.run(tx).session_id)


@subcommand("check", "Run the project's checks on this thread's files.", needs_thread=True)
def check(tx: Transaction, invocation: Invocation) -> Message | None:
    return invocation.call_tool(tx, "check")


@button(Press.ACCEPT_TESTS, session_of=of_run)
def press_accept_tests(tx: Transaction, invocation: Invocation, pressed: Pressed) -> Message | None:
    session_id, conversation = pressed.run(tx).session_id, invocation.verbs.conversation
    word = changed_tests.accept(tx, conversation, session_id, pressed.detail, invocation.actor)
    return notice(word) if word else None


@button(Press.CHECK_LOG, session_of=None)
def press_log(tx: Transaction, invocation: Invocation, pressed: Pressed) -> None:
    run = pressed.run(tx)
    invocation.verbs.governance.require_viewer(run.project, invocation.actor)
    if outbox.find(tx, key := f"check-log/{run.id}/{pressed.detail}"):
        raise Refused("That log has been attached to this thread already.")
    if not (stored := checks.log(tx, run.project, pressed.detail)):
        raise Refused("That log is no longer kept. The next round of checks will have a new one.")
    file = File(f"{stored.name.replace('/', '-')}.log", mask(stored.log), key=key)
    invocation.chat.post(tx, run.session_id, key, Message([file]))


@subcommand(
    "pr",
    "Open or update this thread's pull request.",
    usage='["TITLE"]',
    takes=f"(?:{QUOTED})?",
    verbatim=True,
    needs_thread=True,
)
def pull_request(tx: Transaction, invocation: Invocation) -> Message | None:
    proposal, key = typed_proposal(tx, invocation.require_session(tx), invocation.typed[1:-1])
    return invocation.call_tool(tx, TOOL, proposal, key)


@button(Press.PULL_REQUEST, session_of=of_run)
def press_pull_request(tx: Transaction, invocation: Invocation, pressed: Pressed) -> Message | None:
    return invocation.call_tool(tx, TOOL, proposal_arguments(), pressed.detail, pressed.run(tx).session_id)


@button(Press.CARRY_OUT, session_of=of_run)
def press_carry_out(tx: Transaction, invocation: Invocation, pressed: Pressed) -> None:
    run, conversation = pressed.run(tx), invocation.verbs.conversation
    is_in_chat = bool(invocation.place.channel)
    conversation.carry_out_plan(tx, run.session_id, run.id, invocation.actor, is_from_button=is_in_chat)
