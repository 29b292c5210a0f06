"""`help`, generated from the registry."""

from collections.abc import Mapping

from bot.slack.commands.command import AnyCommand, Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks, wording
from storage.database import Transaction


def listing(commands: Mapping[str, AnyCommand]) -> Command:
    def run(_tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content:
        prefix = blocks.safe(invocation.prefix)
        rows = [
            f"`{f'{prefix}{each.name} {each.usage}'.strip()}` {each.summary}" for each in commands.values()
        ]
        intro = (
            f"Mention {wording.mention(invocation.me.user_id)} with a request, or message me directly. "
            "Each thread gets its own checkout, and your replies there continue the work."
        )
        options = (
            "A request may begin with `project=NAME`, `branch=NAME`, `model=NAME` or `mode=NAME`. "
            "Slack runs no slash commands in threads, so there these start with `!`."
        )
        return Content(
            text=intro,
            blocks=(blocks.section(intro), blocks.section("\n".join(rows)), blocks.context(options)),
        )

    return Command("help", "Show this list.", run)
