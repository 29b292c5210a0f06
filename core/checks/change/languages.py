"""Tells code from comments and strings, and finds where tests are defined."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile
from posixpath import splitext
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String

from core.decoding import readable_name

LARGEST_LEXED = 300_000
MOST_BLOCK_LINES = 300
LONGEST_BLOCK_LINE = 1000
SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
# Pygments' names. A file of any other kind counts as a document, data or configuration.
_LEXERS = {
    suffix: lexer
    for lexer, suffixes in {
        "python": ".py",
        "cython": ".pyx",
        "typescript": " ".join(SCRIPTS),
        "html": ".vue .svelte",
        "go": ".go",
        "rust": ".rs",
        "cpp": ".c .h .cc .cpp .cxx .hh .hpp",
        "java": ".java",
        "kotlin": ".kt",
        "scala": ".scala",
        "csharp": ".cs",
        "swift": ".swift",
        "dart": ".dart",
        "ruby": ".rb",
        "php": ".php",
        "perl": ".pl .pm",
        "lua": ".lua",
        "elixir": ".ex",
        "haskell": ".hs",
        "zig": ".zig",
        "bash": ".sh .bash",
    }.items()
    for suffix in suffixes.split()
}
_TITLE = r"""(?P<quote>['"`])(?P<name>(?:(?!(?P=quote))[^\n]){1,250})(?P=quote)(?=\s{0,40}(?:[,)]|do\b))"""
_MODIFIER = r"(?:\.(?:only|skip|todo|concurrent|serial|failing|fails))"
_ATTRIBUTES = r"(?:#\[[^\n]{0,200}\]\s*){0,5}"
_DEFINITIONS = {
    "python": r"(?<![\w.])def (?P<name>test\w{0,200}) ?\(",
    "typescript": rf"(?<![\w.])(?:t\.)?x?(?:it|test){_MODIFIER}?\(\s{{0,40}}{_TITLE}",
    "go": r"func (?P<name>Test(?!Main\b)\w{0,200})\(",
    "rust": rf"#\[(?:\w+::)?test\b[^\]\n]{{0,99}}\]\s*{_ATTRIBUTES}(?:pub )?(?:async )?fn (?P<name>\w+)",
    "java": r"@Test\b[^{;]{0,300}?void (?P<name>\w+)",
    "ruby": rf"(?<![\w.])(?:it|test)[ (]{_TITLE}",
    "php": r"function (?P<name>test\w+)",
}
_LIKE_A_TEST = r"(?P<name>(?i:_*(?:x?test|tset|check|should|verify)\w{0,200}|\w{1,200}_test))\("
_ASSERTS = re.compile(r"assert|\bexpect\(|\.should\b|\bt\.(?:Error|Fatal|Fail)|\.raises\(")


@dataclass(frozen=True)
class DefinedTest:
    name: str
    lines: tuple[str, ...]
    """With its decorators, and to the end of what is indented under it."""
    start: int
    """The number of the first."""
    decorators: str = ""
    is_nested: bool = False
    """It stands inside a Python function."""

    @property
    def body(self) -> str:
        """What a formatter or a rename leaves as it is."""
        return re.sub(r"[\s'\"`,;()]", "", "".join(self.lines).replace(self.name, "", 1))


def language_of(path: str) -> str:
    """Empty for what is no source code."""
    return _LEXERS.get(splitext(path)[1], "")


def _tokens(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Each with its kind: "comment", "string" or "code"."""
    if len(text) > LARGEST_LEXED or not (language := language_of(path)):
        yield "code", text
        return
    directives = (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
    if language == "typescript":
        # In the text of JSX, an apostrophe would open a string.
        text = re.sub(r"(?<=[A-Za-z])'(?=[a-z]{1,2}\b(?!'))", "_", text)
    tokens: Iterator[tuple[int, Any, str]] = get_lexer_by_name(language).get_tokens_unprocessed(text)
    for _, token, value in tokens:
        if token in String.Doc or (token in Comment and token not in directives):
            yield "comment", value
        else:
            yield "string" if token in String else "code", value


@lru_cache(maxsize=8)
def code_only(path: str, text: str) -> str:
    """Comments and strings become spaces, so that offsets still hold."""
    parts = (value if kind == "code" else re.sub(".", " ", value) for kind, value in _tokens(path, text))
    return code if len(code := "".join(parts)) == len(text) else text


def code_lines(path: str, text: str) -> Iterator[str]:
    """Without comments and blank lines. Lazy, so a comparison can stop at the first difference."""
    line: list[str] = []
    for kind, value in _tokens(path, f"{text}\n"):
        if kind == "string":
            line.append(repr(value))
            continue
        *ended, rest = (value if kind == "code" else "\n" * ("\n" in value)).split("\n")
        for end in ended:
            if whole := "".join([*line, end]).rstrip():
                yield whole
            line = []
        line.append(rest)
    if whole := "".join(line).rstrip():
        yield whole


def in_code(pattern: str, path: str, text: str) -> list[re.Match[str]]:
    """The matches that begin outside comments and strings."""
    found = list(re.finditer(pattern, text, re.MULTILINE))
    code = code_only(path, text) if found else ""
    return [each for each in found if code[each.start()] == text[each.start()]]


def definitions(path: str, text: str) -> list[DefinedTest]:
    pattern = _DEFINITIONS.get(language_of(path))
    found = _defined(pattern, path, text) if pattern else []
    return [
        each
        for each in found
        if "fixture" not in each.decorators and not (each.is_nested and each.decorators)
    ]


def functions_named_like_tests(path: str, text: str) -> list[DefinedTest]:
    """Those that assert, and have no decorator or attribute which could have a framework call them."""
    found = _defined(rf"(?<![\w.])(?:def|func|fn) {_LIKE_A_TEST}", path, text)
    return [each for each in found if not each.decorators and asserts("\n".join(each.lines))]


def asserts(text: str) -> bool:
    return bool(_ASSERTS.search(text))


def _defined(pattern: str, path: str, text: str) -> list[DefinedTest]:
    if not (matches := in_code(pattern, path, text)):
        return []
    ends = list(accumulate(len(line) + 1 for line in text.split("\n")))
    lines = [line[:LONGEST_BLOCK_LINE].rstrip("\r") for line in text.split("\n")]
    return [
        _definition(
            readable_name(each["name"]), lines, bisect(ends, each.start()), bisect(ends, each.end() - 1)
        )
        for each in matches
    ]


def _definition(name: str, lines: list[str], first: int, named: int) -> DefinedTest:
    depth, above = _depth(lines[first]), lines[max(0, first - MOST_BLOCK_LINES) : first][::-1]

    def goes_on(line: str) -> bool:
        return (
            not line.strip() or _depth(line) > depth or (_depth(line) == depth and line.lstrip()[0] in ")}]")
        )

    def may_decorate(line: str) -> bool:
        return _depth(line) > depth or line.lstrip().startswith(("@", "#[", ")"))

    before = list(takewhile(may_decorate, above))
    while before and not (_depth(before[-1]) == depth and before[-1].lstrip().startswith(("@", "#["))):
        before.pop()
    below = takewhile(goes_on, lines[named + 1 : named + MOST_BLOCK_LINES])
    block = "\n".join([*before[::-1], *lines[first : named + 1], *below]).rstrip()
    outer = next((line.strip() for line in above if line.strip() and _depth(line) < depth), "")
    return DefinedTest(
        name,
        tuple(block.split("\n")),
        first - len(before) + 1,
        "".join(before),
        outer.startswith(("def ", "async def ")),
    )


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def is_called(test: str, defined: str) -> bool:
    """Whether a runner's name for a test may stand for the one that is defined under this name."""
    return bool(times_named(test, defined))


def times_named(text: str, name: str) -> int:
    parts = text.split(" ".join(name.split()) or "\0")
    return sum(not re.search(r"\w", before[-1:] + after[:1]) for before, after in pairwise(parts))
