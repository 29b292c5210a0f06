"""Everything that a plugin may import from Threadsmith. Later releases only add to it.

A plugin is a function from `Setup` to `Plugin`, named by an entry point in `threadsmith.plugins`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

__all__ = ["Call", "Context", "Plugin", "Refusal", "Result", "Setup", "Subcommand", "Tool"]


class Refusal(Exception):
    """Its message is shown. Of any other exception only the type is, and the rest is logged."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    options: Mapping[str, Any]
    secrets: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Context:
    actor: str
    """The id of whoever started the run or typed the subcommand."""
    project: str | None
    session_id: str | None
    """Both are None for a subcommand outside a thread."""


@dataclass(frozen=True, kw_only=True)
class Call:
    tool: str
    arguments: Mapping[str, Any]
    effect: str
    """One of read, edit, command and outside."""
    context: Context


@dataclass(frozen=True, kw_only=True)
class Result:
    text: str
    is_error: bool


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    effect: Literal["read", "outside"]
    run: Callable[[Any, Context], Awaitable[str]]
    """Gets an instance of `arguments`, or None if there are none."""
    arguments: type[BaseModel] | None = None


@dataclass(frozen=True, kw_only=True)
class Subcommand:
    name: str
    summary: str
    run: Callable[[str, Context], Awaitable[str]]
    """Gets what was typed after the name."""
    takes: str = ""
    """A regular expression for all that may follow the name."""
    usage: str = ""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    tools: Sequence[Tool] = ()
    subcommands: Sequence[Subcommand] = ()
    before: Sequence[Callable[[Call], Awaitable[None]]] = ()
    """Each blocks a call by raising `Refusal`."""
    after: Sequence[Callable[[Call, Result], Awaitable[None]]] = ()
