"""`cost`: tokens, cache hits and money."""

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.overview import own_usage
from bot.slack.views import listings
from core.agent.budget import start_of_day
from storage.database import Transaction
from storage.work import usage


def _run(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content:
    totals = own_usage(tx, invocation.actor.id)
    if session := invocation.session(tx):
        totals = {"This thread": usage.totals(tx, session_id=session.id)} | totals
        today = usage.totals(tx, since=start_of_day(tx.now), project=session.project)
        totals[f"All of {session.project}, today (UTC)"] = today
    return Content(text=listings.usage_lines(totals))


COST = Command("cost", "Show tokens, cache hits and money, for this thread and for you.", _run)
