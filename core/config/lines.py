"""Finds the line of a config file that an error is about. The parser keeps no positions."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from core.config.settings import Settings

_PLACE = re.compile(rf"(?<![\w./-])(?:{'|'.join(Settings.model_fields)})(?:(?:\.[\w-]+)+|(?=: ))")
_NAMED_KEY = re.compile(r"unknown key '([^']+)'")
_UNSET = re.compile(r"\b(\w+) is not set")
_HEADER = re.compile(r"\s*(\[\[?)([^\[\]]+)\]\]?\s*(?:#.*)?")
_ASSIGNMENT = re.compile(r"\s*([\w.\"' \t-]+)=")
_LONG_QUOTE = re.compile("\"\"\"|'''")


def line_at_fault(text: str, error: str) -> int | None:
    """Of the key that `error` names, or else of the nearest table around it."""
    if unset := _UNSET.search(error):
        for number, line in enumerate(text.split("\n"), start=1):
            if re.search(rf"[\"']{unset[1]}[\"']", line.partition("#")[0]):
                return number
    wanted = found[0].lower().split(".") if (found := _PLACE.search(error)) else []
    wanted += [named[1].lower()] if (named := _NAMED_KEY.search(error)) else []
    best, longest = None, 0
    for number, keys in _keys(text):
        shared = min(len(keys), len(wanted))
        if shared > longest and keys[:shared] == wanted[:shared]:
            best, longest = number, shared
    return best


def _keys(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line that begins a table or sets a key, with its whole name. An array's tables count from 0."""
    table: list[str] = []
    counts: Counter[tuple[str, ...]] = Counter()
    is_in_string = False
    for number, line in enumerate(text.split("\n"), start=1):
        if is_in_string:
            pass
        elif (header := _HEADER.fullmatch(line)) and (parts := _parts(header[2])):
            table = []
            for index, part in enumerate(parts, start=1):
                table.append(part)
                counts[tuple(table)] += header[1] == "[[" and index == len(parts)
                if count := counts[tuple(table)]:
                    table.append(str(count - 1))
            yield number, table
        elif assignment := _ASSIGNMENT.match(line):
            yield number, table + _parts(assignment[1])
        is_in_string ^= len(_LONG_QUOTE.findall(line)) % 2 == 1


def _parts(key: str) -> list[str]:
    parts = []
    with suppress(ValueError):
        inner = tomllib.loads(f"{key} = 0")
        while isinstance(inner, dict) and inner:
            name, inner = inner.popitem()
            parts.append(name.lower())
    return parts
