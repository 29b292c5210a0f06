"""Finds the lines within a string or a here-document that spans lines, where indentation is data."""

import re
from collections.abc import Collection, Iterable

_HAS_BACKTICK_STRINGS = re.compile(r"(?i)\.(go|[cm]?[jt]sx?|vue|svelte|astro|html?|md|mdx|markdown)$")
_TOKEN = re.compile(
    r"""(?P<long>"{3}|'{3}|`)
      | <<[-~]?\ ?['"\\]?(?P<tag>[A-Z_][A-Z_\d]+)\b
      | ^(?:export\ |override\ )?(?P<define>define)\s
      | \bR"(?P<delimiter>\w*)\(
      | \br(?P<hashes>\#+)"
      # A quote in a comment or in a string of one line opens nothing.
      | (?<!\S)(?://|\#\s|/?\*\s).*
      | (?P<short>["'])(?:\\.|(?!(?P=short))[^\\])*+(?:(?P=short)|(?P<continued>\\))?""",
    re.VERBOSE,
)


def end_words(lines: Iterable[str]) -> set[str]:
    """The words that could end a here-document. Without one, `1 << BITS` opens none."""
    return {word for line in lines if (word := _word(line)).isidentifier()}


def open_quotes(name: str, lines: Iterable[str], words: Collection[str], first: str = "") -> list[str]:
    """For the start of each line, and for the end: what closes the quote that is open there, or ""."""
    has_backticks, closers = bool(_HAS_BACKTICK_STRINGS.search(name)), [first]
    for line in lines:
        closers.append(_after(line, closers[-1], words, has_backticks))
    return closers


def _after(line: str, closer: str, words: Collection[str], has_backticks: bool) -> str:
    if closer.isidentifier():
        return "" if _word(line) == closer else closer
    position = 0
    while (end := line.find(closer, position)) >= 0:
        if not (token := _TOKEN.search(line, end + len(closer))):
            return ""
        position, closer = token.end(), _closer_of(token)
        if closer.isidentifier() and closer in words:
            return closer
        if closer.isidentifier() or (closer == "`" and not has_backticks):
            closer = ""
    return closer


def _closer_of(token: re.Match[str]) -> str:
    if token["delimiter"] is not None:
        return f'){token["delimiter"]}"'
    if token["hashes"]:
        return f'"{token["hashes"]}'
    if token["define"]:
        return "endef"
    return token["short"] if token["continued"] else token["long"] or token["tag"] or ""


def _word(line: str) -> str:
    return line.strip().removesuffix(";")
