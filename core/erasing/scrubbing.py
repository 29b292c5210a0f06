"""Finds where erased words were repeated, by the model or by a tool, and blanks them there.

Not every word can go: "the" and "rates.py" are all over a log, and the agent needs them. So a repeat is
a word that looks like a password, the whole of a short message, or several words in a row.
"""

import html
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

MARK = "[erased]"
WORDS_IN_A_ROW = 5
SHORTEST_SECRET = 6
SHORTEST_CUT = 4
"""Of the start of a secret, at the end of a title that was cut."""
LONGEST_SECRET = 4096
PROSE = frozenset(
    re.findall(
        r"\w+",
        """
        answer arguments aside body callouts calls caveats cause command evidence for_people heading log
        message note notes options plain preview prompt reason recap subagents summary tail task text texts
        title words
        """,
    )
)
"""The fields of stored JSON that hold words. The rest are ids, names and paths, which must keep working."""
_MAPS_OF_PROSE, _MAY_HOLD_JSON = ("texts", "subagents"), ("arguments", "body")

_WORD = re.compile(r"\w+")
_AROUND_A_WORD = "\"'`*_~.,;:!?()<>[]{}“”‘’"
_PART = re.compile(r"[^=:@/\"'`,;()<>\[\]]+")
_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]{1,4}(:\d+)?")
_UNLIKE_A_WORD = re.compile(r"\d|\w[!#$%^&*+?]{1,8}\w|\w-\w{1,40}-\w|[a-z]{16}")
_NAMED = re.compile(
    r"(?i)(?<![a-z])(?:pass(?:word|phrase|code|wd)?|pwd?|secret|pin)(?![a-z])[\"']?(?:\s+\S+){0,3}?(?:\s+(?:is|was)\s|\s*[:=])"
    r"\s*(?:(?:now|still)\s+)?(\S{4,})"
)


class Scrubber:
    def __init__(
        self,
        gone: Iterable[str],
        known: str,
        exact: Mapping[str, str] | None = None,
        *,
        lenient: Iterable[str] = (),
    ) -> None:
        """What `known` holds too didn't come from `gone` alone, and stays. `exact` replaces whole texts.

        Of the `lenient` texts only what looks like a password goes.
        """
        self._exact, texts = exact or {}, [each.strip() for each in gone]
        found = {secret for text in (*texts, *lenient) for secret in _secrets_in(text)}
        found |= {
            it for it in texts if len(it) >= SHORTEST_SECRET and len(_WORD.findall(it)) < WORDS_IN_A_ROW
        }
        self._secrets = {form for each in found if each not in known for form in _forms(each)}
        self._rows = {row for text in texts for row, _ in _rows_in(text)}
        if self._has_row(known):
            self._rows.difference_update(row for row, _ in _rows_in(known))
        self._done: dict[str, str] = {}

    def learn_from(self, other: "Scrubber") -> None:
        """So that a second attempt at a long log has only what is new to search."""
        if (self._exact, self._secrets, self._rows) == (other._exact, other._secrets, other._rows):
            self._done = other._done

    def text(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = self._scrubbed(text)
        return self._done[text]

    def _scrubbed(self, text: str) -> str:
        if text in self._exact:
            return self._exact[text]
        if "“" in text:
            # Titles are cited like this.
            text = re.sub("“([^“”]*)”", lambda it: f"“{self._exact.get(it[1], it[1])}”", text)
        spans = [span for row, span in _rows_in(text) if row in self._rows] if self._has_row(text) else []
        # One by one, since a pasted log has thousands, and one pattern for them all would crawl.
        for secret in (each for each in self._secrets if each in text):
            spans += [found.span() for found in re.finditer(re.escape(secret), text)]
        if "…" in text:
            spans += filter(None, map(self._cut_secret, re.finditer(r"(?<!\S)\S+(?=…)", text)))
        return _blanked(text, spans)

    def json(self, value: Any, field: str = "") -> Any:
        match value:
            case dict():
                is_map = field in _MAPS_OF_PROSE
                return {name: self.json(each, "text" if is_map else name) for name, each in value.items()}
            case list():
                return [self.json(each, field) for each in value]
            case str() if field in _MAY_HOLD_JSON:
                return self._perhaps_json(value, field)
            case str() if field in PROSE:
                return self.text(value)
        return value

    def _perhaps_json(self, source: str, field: str) -> str:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(source), dict):
                clean = self._all_text(parsed) if field == "arguments" else self.json(parsed)
                return source if clean == parsed else json.dumps(clean)
        return self.text(source)

    def _all_text(self, value: Any) -> Any:
        match value:
            case dict():
                return {name: self._all_text(each) for name, each in value.items()}
            case list():
                return [self._all_text(each) for each in value]
            case str() | int() if (clean := self.text(str(value))) != str(value):
                return clean
        return value

    def _has_row(self, text: str) -> bool:
        """Several times faster than finding where, and most texts have none."""
        words = _WORD.findall(text.casefold()) if self._rows else []
        return not self._rows.isdisjoint(
            zip(*(words[start:] for start in range(WORDS_IN_A_ROW)), strict=False)
        )

    def _cut_secret(self, word: re.Match[str]) -> tuple[int, int] | None:
        for secret in self._secrets:
            at = word[0].rfind(secret[:SHORTEST_CUT])
            if at >= 0 and secret.startswith(word[0][at:]):
                return word.start() + at, word.end()
        return None


def _secrets_in(text: str) -> Iterator[str]:
    for named in _NAMED.finditer(text):
        if len(bare := named[1].strip(_AROUND_A_WORD)) >= SHORTEST_CUT:
            yield bare[:LONGEST_SECRET]
    for word in {each.strip(_AROUND_A_WORD)[:LONGEST_SECRET] for each in text.split()}:
        for each in () if _FILE_NAME.fullmatch(word) else (word, *_PART.findall(word)):
            if len(each) >= SHORTEST_SECRET and _UNLIKE_A_WORD.search(each):
                yield each


def _blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Spans that overlap get one mark."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _forms(secret: str) -> set[str]:
    """As it is, and as a chat's markup or JSON escapes it."""
    return {secret, html.escape(secret, quote=False), json.dumps(secret)[1:-1]}


def _rows_in(text: str) -> Iterator[tuple[tuple[str, ...], tuple[int, int]]]:
    """Each `WORDS_IN_A_ROW` words that follow one another, with where they start and end."""
    row: deque[re.Match[str]] = deque(maxlen=WORDS_IN_A_ROW)
    for word in _WORD.finditer(text):
        row.append(word)
        if len(row) == WORDS_IN_A_ROW:
            yield tuple(each[0].casefold() for each in row), (row[0].start(), word.end())
