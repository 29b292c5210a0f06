"""`status`: this thread's session, or outside a thread the person's own."""

from bot.slack.commands.command import Command, Invocation
from bot.slack.inbound.talk import Talk
from bot.slack.outbound.parcels import Content
from bot.slack.overview import own_sessions
from bot.slack.views import blocks, listings, wording
from core.sessions import family
from core.sessions.lifecycle import spending
from core.sessions.run_verdicts import headline_of
from storage.database import Transaction
from storage.work import runs


def _run(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content:
    if not (invocation.thread and (session := invocation.session(tx))):
        rows = [listings.session_line(invocation.me, each) for each in own_sessions(tx, invocation.actor.id)]
        if not rows:
            return blocks.notice("You have no sessions yet. Mention me with a request to start one.")
        return Content(
            text="Your latest sessions",
            blocks=(blocks.section("*Your latest sessions*"), *map(blocks.section, rows)),
        )
    governance, run = invocation.verbs.governance, runs.latest(tx, session.id)
    facts = [session.project, f"{governance.mode(session)} mode", f"model {governance.model(session)}"]
    facts += [f"branch {blocks.safe(session.branch, 100)}"] if session.branch else []
    facts += ["muted"] if Talk.model_validate(invocation.thread.talk).muted else []
    doing = listings.state(run, bool(run and family.needs_a_person(tx, run)), headline_of(tx, run))
    state = f"*{doing}*" + (f" ({wording.spent(spending(run))})" if run and run.steps else "")
    return Content(text=f"{state}\n{' · '.join(facts)}")


STATUS = Command("status", "Show this thread's state, or your latest sessions.", _run)
