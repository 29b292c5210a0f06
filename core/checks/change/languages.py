"""Tells code from comments and strings, and finds where tests are defined."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import splitext
from typing import Any

LARGEST_LEXED = 300_000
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
_TITLE = r"""(?P<quote>['"`])(?P<name>(?:(?!(?P=quote))[^\n]){1,250})(?P=quote)"""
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


@dataclass(frozen=True)
class Definition:
    name: str
    start: int
    """Its offset in the file."""


def language_of(path: str) -> str:
    """Empty for what is no source code."""
    return _LEXERS.get(splitext(path)[1], "")


def _tokens(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Each with its kind: "comment", "string" or "code"."""
    if len(text) > LARGEST_LEXED or not (language := language_of(path)):
        yield "code", text
        return
    from pygments.lexers import get_lexer_by_name
    from pygments.token import Comment, String

    directives = (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
    tokens: Iterator[tuple[int, Any, str]] = get_lexer_by_name(language).get_tokens_unprocessed(text)
    for _, token, value in tokens:
        if token in String.Doc or (token in Comment and token not in directives):
            yield "comment", value
        else:
            yield "string" if token in String else "code", value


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


def definitions(path: str, text: str) -> list[Definition]:
    pattern = _DEFINITIONS.get(language_of(path))
    return [
        Definition(each["name"], each.start())
        for each in (in_code(pattern, path, text) if pattern else ())
        if "fixture" not in _decorator_above(text, each.start())
    ]


def functions_named_like_tests(path: str, text: str) -> list[Definition]:
    """With no decorator or attribute, which could have a framework call them."""
    return [
        Definition(each["name"], each.start())
        for each in in_code(rf"(?<![\w.])(?:def|func|fn) {_LIKE_A_TEST}", path, text)
        if not _decorator_above(text, each.start())
    ]


def _decorator_above(text: str, offset: int) -> str:
    """If it is a decorator or an attribute, or the end of one."""
    *_, above, _ = ["", *text[max(0, offset - 500) : offset].split("\n")]
    return above if above.strip().startswith(("@", "#[", ")")) else ""
