"""`pr`, and the Open pull request button."""

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import Command, Invocation, order
from bot.slack.outbound.parcels import Content
from core.sessions.history import read_history
from core.sessions.proposals import ordered_proposal, typed_proposal
from storage import sessions
from storage.database import Transaction


def _pr(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content | None:
    session = invocation.require_session(tx, "pr")
    proposal, tree = typed_proposal(tx, session, "".join(arguments).strip('"“”'))
    return invocation.order(tx, "pr", "pull_request", proposal, basis=tree)


def press(tx: Transaction, pressing: Pressing) -> Content | None:
    session = sessions.lock(tx, pressing.run(tx).session_id)
    proposal = ordered_proposal(session, read_history(tx, session.id))
    return order(tx, pressing.verbs, session.id, pressing.actor, "pull_request", proposal, pressing.detail)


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
