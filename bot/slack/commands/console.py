"""`console`: a one-time link into the web console."""

from bot.console.links import TERMS, sign_in_link
from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks
from core.errors import Refused
from core.sessions.visibility import visibility_of
from storage.database import Transaction


def _run(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content:
    governance, actor = invocation.verbs.governance, invocation.actor
    if not visibility_of(governance, actor).projects:
        raise Refused("You aren't among the users of any project, so the console has nothing to show you.")
    server = governance.settings.server
    link = {"type": "link", "url": sign_in_link(tx, server, actor.id), "text": "Sign in to the console"}
    terms = f"{TERMS} It signs in as you, so keep it to yourself."
    if not server.public_url:
        terms += " The config has no server.public_url, so it may open only on the service's own machine."
    return Content(
        text="Your link to the console",
        blocks=(blocks.lines([[link]]), blocks.context(terms)),
        plain=f"{link['url']}\n{terms}",
    )


CONSOLE = Command("console", "Get a link that signs you in to the web console.", _run)
