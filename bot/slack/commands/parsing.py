"""Tells a subcommand from a request."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from bot.slack.commands.command import AnyCommand, Invocation
from bot.slack.commands.registry import COMMANDS
from bot.slack.inbound.errand import Errand, Step
from bot.slack.text.inbound import straighten
from bot.slack.views import blocks
from core.config.section import closest
from core.errors import Refused

LONGEST_TYPO = 20
# High enough that "test" and "continue" stay requests.
TYPO_LIKENESS = 0.75
# Nobody who says only this to the agent means it as a task.
_NEED_NO_MARK = {"help", "status", "stop"}
INTERRUPTED = "was interrupted, and not run again. Check what it did before you repeat it."


@dataclass(frozen=True)
class Parsed:
    command: AnyCommand
    arguments: list[str]

    async def carry_out(self, errand: Errand, invocation: Invocation) -> Step:
        if errand.is_retry and not self.command.repeatable:
            raise Refused(f"{invocation.prefix}{self.command.name} {INTERRUPTED}")
        return errand.answering(await self.command.prepare(invocation, self.arguments))


@dataclass(frozen=True)
class Mistyped:
    word: str

    async def carry_out(self, errand: Errand, invocation: Invocation) -> Step:
        prefix = invocation.prefix
        if command := COMMANDS.get(self.word):
            hint = f"Write it like this: {prefix}{command.name} {command.usage}"
        else:
            hint = f"There is no {prefix}{self.word}. Did you mean {prefix}{closest(self.word, COMMANDS)}?"
        return errand.answering(lambda _: blocks.notice(hint))


HELP_REQUEST = Parsed(COMMANDS["help"], [])


def in_slash_command(text: str) -> Parsed | Mistyped | None:
    """A subcommand only if all of it parses as one: "stop the retry loop" is a request."""
    name, arguments = _split(text.removeprefix("!"))
    if not name:
        return HELP_REQUEST if not text.strip() else None
    if (command := COMMANDS.get(name)) and _accepts(command, arguments):
        return Parsed(command, arguments)
    return Mistyped(name) if not arguments and _is_typo(name) else None


def in_message(text: str, *, is_for_agent: bool) -> Parsed | Mistyped | None:
    text = text.strip("`")
    name, arguments = _split(text.removeprefix("!"))
    if not text.startswith("!"):
        return (
            Parsed(COMMANDS[name], []) if is_for_agent and name in _NEED_NO_MARK and not arguments else None
        )
    if command := COMMANDS.get(name):
        if not command.takes:
            # "!stop now" must stop.
            return Parsed(command, [])
        return Parsed(command, arguments) if _accepts(command, arguments) else Mistyped(name)
    # "!important is overused here" is a sentence.
    is_meant_as_one = (
        name.isalpha()
        and text[1].isalpha()
        and (_is_typo(name) or (is_for_agent and not arguments and len(name) <= LONGEST_TYPO))
    )
    return Mistyped(name) if is_meant_as_one else None


def _split(text: str) -> tuple[str, list[str]]:
    words = [word.strip("\"'`.,!") for word in straighten(text).lower().split()]
    if words and (command := COMMANDS.get(words[0])) and command.verbatim:
        return words[0], text.strip().split(maxsplit=1)[1:]
    return (words[0], words[1:]) if words else ("", [])


def _accepts(command: AnyCommand, arguments: list[str]) -> bool:
    return re.fullmatch(command.takes, straighten(" ".join(arguments)), re.IGNORECASE | re.DOTALL) is not None


def _is_typo(word: str) -> bool:
    return len(word) <= LONGEST_TYPO and bool(get_close_matches(word, COMMANDS, cutoff=TYPO_LIKENESS))
