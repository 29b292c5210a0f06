"""Prefixes that let commands through: checking them, and proposing them for a grant."""

import re
import shlex
from collections.abc import Iterable

from core.policy.shell import programs
from core.policy.shell.plain import plain_commands
from core.policy.shell.words import base_name, prefix_words

Words = tuple[str, ...]

MAX_RUNNERS = 4

_RUNS_ANYTHING = (
    programs.EVALUATORS
    | programs.WRAPPERS
    | programs.LAUNCHERS
    | programs.AWKS
    | {"find", "enable", "cProfile", "code", "pdb", "profile", "runpy", "timeit", "trace"}
)
_PACKAGE_RUNNERS = frozenset({"bunx", "npx", "pnpx", "uvx"})
# Their `run` starts the project's own program.
_BUILD_TOOLS = frozenset({"cargo", "dotnet", "gradle", "gradlew", "just", "make"})
# `gh pr view` must not grant `gh pr merge`.
_NOUN_FIRST_TOOLS = frozenset({"aws", "az", "gcloud", "gh", "glab"})
_GROUPS = frozenset({"bisect", "compose", "container", "pip", "submodule", "tool"})
_PYTHON_FLAGS = re.compile(r"-[uBIOE]+")


def covers(prefixes: Iterable[str], command: str) -> bool:
    """Whether the command is plain, and each of its parts starts with one of the prefixes."""
    allowed = [words for prefix in prefixes if (words := prefix_words(prefix))]
    parts = plain_commands(command)
    return parts is not None and all(any(part[: len(words)] == words for words in allowed) for part in parts)


def suggest_prefixes(command: str) -> tuple[str, ...]:
    """A prefix for each distinct part, or none at all if any part has no prefix that limits it."""
    prefixes = [_prefix(part, MAX_RUNNERS) for part in plain_commands(command) or []]
    return tuple(dict.fromkeys(map(shlex.join, prefixes))) if all(prefixes) else ()


def _prefix(words: Words, runners: int) -> Words:
    if not words or words[0].startswith(("-", "+")) or runners < 0:
        return ()
    program = base_name(words[0])
    if program in _PACKAGE_RUNNERS:
        return _through(words, 1, runners)
    if program in _RUNS_ANYTHING:
        return ()
    if program in programs.SHELLS or programs.is_interpreter(program):
        return _script_prefix(words, runners)
    if program in programs.SUBCOMMAND_TOOLS:
        return _subcommand_prefix(words, runners)
    return words[:1]


def _through(words: Words, start: int, runners: int) -> Words:
    """The prefix of the command that begins at `start`, together with what leads up to it."""
    inner = _prefix(words[start:], runners - 1)
    return inner and words[:start] + inner


def _script_prefix(words: Words, runners: int) -> Words:
    is_python = base_name(words[0]).startswith("python")
    start = 2 if is_python and words[1:] and _PYTHON_FLAGS.fullmatch(words[1]) else 1
    script = words[start] if words[start:] else ""
    if is_python and script == "-m":
        return _through(words, start + 1, runners)
    reads_input = {"dev", "proc"} & set(script.split("/")[:-1])
    return words[: start + 1] if script and not script.startswith(("-", "+")) and not reads_input else ()


def _subcommand_prefix(words: Words, runners: int) -> Words:
    program = base_name(words[0])
    if words[1:] == ("--version",):
        return words
    end = 3 if program in _NOUN_FIRST_TOOLS or _GROUPS.intersection(words[1:2]) else 2
    if len(words) < end or any(word.startswith(("-", "+")) or word == "eval" for word in words[1:end]):
        return ()
    if words[end - 1] not in programs.RUN_SUBCOMMANDS or program in _BUILD_TOOLS:
        return words[:end]
    return () if program in programs.CONTAINER_TOOLS else _through(words, end, runners)
