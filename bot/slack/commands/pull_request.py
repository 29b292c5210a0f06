"""`pr`, and the button that opens or updates a pull request."""

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import Command, Invocation, order
from bot.slack.outbound.parcels import Content
from core.sessions.proposals import TOOL, proposal_arguments, typed_proposal
from storage.database import Transaction


def _pr(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content | None:
    session = invocation.require_session(tx, "pr")
    proposal, key = typed_proposal(tx, session, "".join(arguments)[1:-1])
    return invocation.order(tx, "pr", TOOL, proposal, basis=key)


def press(tx: Transaction, pressing: Pressing) -> Content | None:
    session_id = pressing.run(tx).session_id
    return order(tx, pressing.verbs, session_id, pressing.actor, TOOL, proposal_arguments(), pressing.detail)


PR = Command(
    "pr",
    "Open or update this thread's pull request.",
    _pr,
    usage='["title"]',
    # Quoted, so that "/smith pr 12 needs a review" stays a request.
    takes=r"""(["“].+["”])?""",
    needs_thread=True,
    verbatim=True,
)
