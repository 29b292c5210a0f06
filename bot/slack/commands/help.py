"""`help`, generated from the registry."""

from collections.abc import Mapping

from bot.slack.commands.command import AnyCommand, Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks, wording
from storage.database import Transaction


def listing(commands: Mapping[str, AnyCommand]) -> Command:
    def run(_tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content:
        anywhere = [_row(invocation.prefix, each) for each in commands.values() if not each.needs_thread]
        in_threads = [_row("!", each) for each in commands.values() if each.needs_thread]
        groups = ["\n".join(anywhere), "\n".join(["*In a thread*", *in_threads])]
        intro = (
            f"Mention {wording.mention(invocation.me.user_id)} with a request, or message me directly. "
            "Each thread gets its own checkout, and your replies there continue the work."
        )
        options = (
            "A request may begin with `project=NAME`, `branch=NAME`, `pr=NUMBER`, `model=NAME` or "
            "`mode=NAME`. "
            "Slack runs no slash commands in threads, so there all of these start with `!`."
        )
        return Content(
            text=intro,
            blocks=(blocks.section(intro), *map(blocks.section, groups), blocks.context(options)),
        )

    return Command("help", "Show this list.", run)


def _row(prefix: str, command: AnyCommand) -> str:
    typed = f"{blocks.safe(prefix)}{command.name} {command.usage}".strip()
    return f"`{typed}` {command.summary}"
