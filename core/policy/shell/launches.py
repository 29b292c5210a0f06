"""What else a call may run: the command behind a wrapper, the script given to a shell."""

import re
from collections.abc import Iterator

from core.policy.shell import programs
from core.policy.shell.calls import Opaque, Runnable, Script, SimpleCommand
from core.policy.shell.words import UNKNOWN, base_name

_SETTING = re.compile(r"\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_SCRIPT_OPTION = re.compile(r"-[A-Za-z]*c[A-Za-z]*|--command")
_STDIN_OPTION = re.compile(r"-[A-Za-z]*s[A-Za-z]*")
_SHELL_VALUE_OPTION = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_CODE_OPTION = re.compile(r"-[A-Za-z]*[ceEpr]\b|--eval|--print")


def launched_by(call: SimpleCommand) -> Iterator[Runnable]:
    program, arguments = base_name(call.words[0]), call.words[1:]
    if program in programs.SHELLS:
        yield from _from_shell(call)
    elif program in programs.EVALUATORS:
        yield from _from_evaluator(program, arguments)
    elif program == "xargs":
        yield from _from_xargs(call)
    elif program in programs.LAUNCHERS:
        yield from _from_anywhere(call)
    elif program in programs.WRAPPERS | programs.KEYWORDS:
        if not (program == "command" and arguments[:1] in (("-v",), ("-V",))):
            yield from _from_wrapper(call)
    elif programs.is_interpreter(program) or program in programs.AWKS:
        yield from _from_interpreter(call)
    elif program == "find":
        yield from _from_find(call)
    elif program in programs.SUBCOMMAND_TOOLS:
        yield from _from_tool(call)


def leading_operands(call: SimpleCommand) -> Iterator[int]:
    """Where the first operand may be, given that any option may or may not take a value."""
    takes_value = programs.VALUE_OPTIONS.get(base_name(call.words[0]), frozenset())
    for index in range(1, len(call.words)):
        previous, word = call.words[index - 1], call.words[index]
        if word.startswith(("-", "+")) or previous in takes_value:
            continue
        yield index
        may_be_value = previous.startswith(("-", "+")) and previous != "--" and "=" not in previous
        if not may_be_value and not _SETTING.fullmatch(word):
            return


def _tail(call: SimpleCommand, start: int) -> SimpleCommand:
    return SimpleCommand(call.words[start:], call.stdin)


def _from_wrapper(call: SimpleCommand) -> Iterator[Runnable]:
    last = len(call.words)
    for last in leading_operands(call):
        if not _SETTING.fullmatch(call.words[last]):
            yield _tail(call, last)
    # `env -S`, `watch` and `npx -c` take a whole command as one word; `sudo -s` reads its input.
    yield from (Opaque(word) for word in call.words[1 : last + 1] if " " in word)
    if call.stdin and not {"-s", "-i"}.isdisjoint(call.words[1:last]):
        yield Opaque(call.stdin)


def _from_anywhere(call: SimpleCommand) -> Iterator[Runnable]:
    yield Opaque(" ".join([*call.words[1:], call.stdin or ""]))
    yield from (_tail(call, start) for start in range(1, len(call.words)))


def _from_xargs(call: SimpleCommand) -> Iterator[Runnable]:
    words = call.words
    named = (words[index + 1] for index, word in enumerate(words[:-1]) if word == "-I")
    attached = (word[2:] for word in words if word.startswith("-I") and word != "-I")
    placeholder = next(named, None) or next(attached, "{}")
    kept = (word for index, word in enumerate(words) if "-I" not in (word, words[max(index - 1, 0)]))
    for inner in _from_wrapper(SimpleCommand(tuple(word.replace(placeholder, UNKNOWN) for word in kept))):
        yield SimpleCommand((*inner.words, UNKNOWN)) if isinstance(inner, SimpleCommand) else inner


def _from_shell(call: SimpleCommand) -> Iterator[Runnable]:
    start = _after_shell_options(call.words)
    options, operand = call.words[1:start], "".join(call.words[start : start + 1])
    if any(map(_SCRIPT_OPTION.fullmatch, options)):
        yield Script(operand)
    elif operand and not any(map(_STDIN_OPTION.fullmatch, options)) and not _is_stream(operand):
        yield _tail(call, start)
    elif options not in (("--version",), ("--help",)):
        yield Script(UNKNOWN if call.stdin is None else call.stdin)


def _after_shell_options(words: tuple[str, ...]) -> int:
    index = 1
    while index < len(words) and words[index].startswith(("-", "+")):
        index += 2 if _SHELL_VALUE_OPTION.fullmatch(words[index]) else 1
    return index


def _is_stream(path: str) -> bool:
    return path.startswith(("/dev/", "/proc/"))


def _from_evaluator(program: str, arguments: tuple[str, ...]) -> Iterator[Runnable]:
    arguments = arguments[1:] if arguments[:1] == ("--",) else arguments
    if program == "alias":
        # The arguments come later, where the alias is used.
        yield from (Script(word.partition("=")[2] + ' "$@"') for word in arguments if "=" in word)
    else:
        yield Script(" ".join(arguments if program == "eval" else arguments[:1]))


def _from_interpreter(call: SimpleCommand) -> Iterator[Runnable]:
    words = call.words
    if "-m" in words:
        yield _tail(call, words.index("-m") + 1)
    elif base_name(words[0]) in programs.AWKS or any(map(_CODE_OPTION.match, words[1:])):
        yield Opaque(" ".join(words[1:]))
    else:
        # Only a script that is named counts: one chosen at run time would match every rule.
        yield from (_tail(call, start) for start in leading_operands(call) if UNKNOWN not in words[start])
    if call.stdin:
        yield Opaque(call.stdin)


def _from_find(call: SimpleCommand) -> Iterator[Runnable]:
    found = SimpleCommand(tuple(word.replace("{}", UNKNOWN) for word in call.words))
    starts = (index + 1 for index, word in enumerate(call.words) if word in programs.FIND_ACTIONS)
    yield from (_tail(found, start) for start in starts)


def _from_tool(call: SimpleCommand) -> Iterator[Runnable]:
    start = next((index for index, word in enumerate(call.words) if word in programs.RUN_SUBCOMMANDS), None)
    if start is not None:
        follow = _from_anywhere if base_name(call.words[0]) in programs.CONTAINER_TOOLS else _from_wrapper
        yield from follow(_tail(call, start))
