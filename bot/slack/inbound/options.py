"""The `name=value` words with which a request may begin."""

import re
from dataclasses import dataclass

from core.sessions.verbs.choices import Choices

_OPTION = re.compile(
    r"""\s*(project|branch|pr|model|mode)=["'“”‘’`]?([^\s"'“”‘’`]+?)["'“”‘’`]?[,:]?(?:\s+|\Z)""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    text: str
    project: str | None
    choices: Choices
    skill: str | None = None
    """Set when it was typed as a skill's name."""
    drafts_setup: bool = False

    @property
    def is_only_choices(self) -> bool:
        return not self.text and self.choices != Choices()


def read_request(text: str) -> Request:
    given, position = {}, 0
    while option := _OPTION.match(text, position):
        given[option[1].lower()], position = option[2], option.end()
    return Request(text[position:], given.pop("project", None), Choices(**given))


def without_greeting(text: str, bot_user: str) -> str:
    """Drops the mention that only says whom a message is for."""
    mention = f"<@{bot_user}>"
    stripped = text.strip()
    if stripped.startswith(mention):
        return stripped.removeprefix(mention).removeprefix(",").removeprefix(":").lstrip()
    return stripped.removesuffix(mention).rstrip()
