"""Tells a subcommand from a request, for every front end.

A text is a subcommand only if it is exactly one.
"!pr is not needed yet" and "`!undo` is broken" are messages.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from bot.chat.commands.command import Subcommand, words_of
from bot.chat.text import straighten
from core.config.section import closest
from core.errors import Refused
from core.sessions.verbs.choices import Choices

LONGEST_TYPO = 20
# High enough that "test" and "continue" stay requests.
TYPO_LIKENESS = 0.75
# Nobody who says only this to the agent means it as a task.
_NEED_NO_MARK = {"help", "status", "stop"}
_OPTION = re.compile(
    r"""\s*(project|branch|pr|model|mode)=["'“”‘’`]?([^\s"'“”‘’`]+?)["'“”‘’`]?[,:]?(?:\s+|\Z)""",
    re.IGNORECASE,
)
_TYPED_PICK = re.compile(r"""(?:!?use\s+|project=)?["'`]?([\w.-]+?)["'`]?\.?""", re.IGNORECASE)


@dataclass(frozen=True)
class Parsed:
    subcommand: Subcommand
    typed: str = ""


@dataclass(frozen=True)
class Mistyped:
    """It is meant as a subcommand and is none, so nothing is done with it."""

    word: str

    def hint(self, subcommands: Mapping[str, Subcommand], prefix: str) -> str:
        if meant := subcommands.get(self.word):
            return f"Write it like this: {prefix}{meant.name} {meant.usage}".strip()
        return f"There is no {prefix}{self.word}. Did you mean {prefix}{closest(self.word, subcommands)}?"


@dataclass(frozen=True)
class AgentRequest:
    """For the agent."""

    text: str
    project: str | None = None
    choices: Choices = field(default_factory=Choices)
    skill: str | None = None
    """Set when it was typed as a skill's name."""
    drafts_setup: bool = False
    resembles: Subcommand | None = None
    """It begins like this one, which its author may have meant."""

    @property
    def hint(self) -> str | None:
        if not (meant := self.resembles):
            return None
        return f"I took that as a message, and didn't run !{meant.name}. {meant.how_to_run}"

    @property
    def is_only_choices(self) -> bool:
        return not self.text and self.choices != Choices()

    def require_project(self, project: str) -> None:
        if self.project and self.project.lower() != project:
            raise Refused(f"This thread works on {project}. Start a new thread for another project.")


Typed = Parsed | Mistyped | AgentRequest


def parse(
    text: str, subcommands: Mapping[str, Subcommand], *, is_for_agent: bool = True, is_slash: bool = False
) -> Typed:
    """After a slash command the `!` may be left out."""
    bare, request = _without_backticks(text), read_request(text)
    is_marked, (name, typed) = bare.startswith("!"), _split(bare.removeprefix("!"))
    if is_slash and not bare:
        return Parsed(subcommands["help"])
    if not (is_marked or is_slash):
        return Parsed(subcommands[name]) if is_for_agent and name in _NEED_NO_MARK and not typed else request
    if named := subcommands.get(name):
        if _accepts(named, typed):
            return Parsed(named, typed)
        if not typed:
            return Mistyped(name)
        return replace(request, resembles=named) if is_marked else request
    nearest = _nearest(name, subcommands)
    if nearest and (not typed or (is_marked and _accepts(subcommands[nearest], typed))):
        return Mistyped(name)
    is_one_word = is_marked and bare[1:2].isalpha() and name.isalpha() and not typed
    return Mistyped(name) if is_one_word and is_for_agent and len(name) <= LONGEST_TYPO else request


def is_stop(text: str) -> bool:
    bare = _without_backticks(text)
    return bare.startswith("!") and _split(bare[1:]) == ("stop", "")


def read_request(text: str) -> AgentRequest:
    """Takes the `name=value` options off its beginning."""
    given, position = {}, 0
    while option := _OPTION.match(text, position):
        given[option[1].lower()], position = option[2], option.end()
    return AgentRequest(text[position:], given.pop("project", None), Choices(**given))


def read_named(text: str) -> tuple[str, AgentRequest] | None:
    """`!NAME` and the request that goes with it. Options may come before the name or after it."""
    after_options = read_request(text).text
    named = re.fullmatch(r"!([\w-]+)[.,:!]?(?:\s+(.*))?", _without_backticks(after_options), re.DOTALL)
    if not named:
        return None
    return named[1].lower(), read_request(text.removesuffix(after_options) + (named[2] or ""))


def with_mark(text: str) -> str:
    """The text of a slash command, as it would be typed in a thread."""
    after_options = read_request(text).text
    return f"{text.removesuffix(after_options)}!{after_options.lstrip().removeprefix('!')}"


def without_greeting(text: str, bot_id: str) -> str:
    """Drops the mention that only says whom a message is for."""
    mention = f"<@{bot_id}>"
    stripped = text.strip()
    if stripped.startswith(mention):
        return stripped.removeprefix(mention).removeprefix(",").removeprefix(":").lstrip()
    return stripped.removesuffix(mention).rstrip()


def typed_pick(text: str) -> str | None:
    """The project that an answer to the picker names."""
    found = _TYPED_PICK.fullmatch(straighten(text).strip())
    return found[1].lower() if found else None


def _nearest(word: str, names: Collection[str]) -> str | None:
    if len(word) > LONGEST_TYPO or not word[:1].isalpha():
        return None
    return next(iter(get_close_matches(word, names, n=1, cutoff=TYPO_LIKENESS)), None)


def _without_backticks(text: str) -> str:
    """A subcommand that is copied from the help comes as code, and a pasted one may bring invisible marks."""
    whole = re.fullmatch(r"`([^`]+)`", text := text.strip().strip("\ufeff\u200b"))
    return whole[1].strip() if whole else text


def _split(text: str) -> tuple[str, str]:
    name, *rest = text.split(maxsplit=1) or [""]
    return name.lower().rstrip(".,!"), "".join(rest).strip()


def _accepts(subcommand: Subcommand, typed: str) -> bool:
    if not subcommand.takes:
        return not typed
    shown = straighten(typed) if subcommand.verbatim else " ".join(words_of(typed))
    # Words are in lower case already. Ignoring case too would let a Turkish dotless i pass for an i.
    flags = re.DOTALL | (re.IGNORECASE if subcommand.verbatim else 0)
    return re.fullmatch(subcommand.takes, shown, flags) is not None
