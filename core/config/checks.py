"""A check, as the operator's config and a repository's checks.toml both write it."""

import posixpath
from collections import Counter
from datetime import timedelta
from typing import Annotated

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BeforeValidator, Field

from core.config.section import Section
from core.config.values import Duration, Label, Text

MOST_CHECKS = 20
LONGEST_COMMAND = 10_000


def _inside_checkout(path: str) -> str:
    normal = posixpath.normpath(path)
    if normal.split("/")[0] in ("", "..") or "\0" in normal:
        raise ValueError("must be a relative path that doesn't lead upwards")
    return normal


def _pattern(text: str) -> str:
    pattern = text[1:] if text.startswith("./") else text
    GitIgnoreSpec.from_lines([pattern])  # Raises ValueError for one that git couldn't read.
    return pattern


def _in_seconds(value: object) -> object:
    return f"{value}s" if type(value) in (int, float) else value


Relative = Annotated[Text, AfterValidator(_inside_checkout)]
Pattern = Annotated[Text, AfterValidator(_pattern)]


class Check(Section):
    name: Label
    run: Annotated[Text, Field(max_length=LONGEST_COMMAND, pattern=r"^[^\x00]*$")]
    junit: Relative | None = None
    """From `cwd`. With a `*`, every file that matches."""
    cwd: Relative = "."
    paths: tuple[Pattern, ...] = ()
    """As in .gitignore, from the repository's top. Without any, it covers every file."""
    timeout: Annotated[Duration, BeforeValidator(_in_seconds)] = timedelta(minutes=10)

    @property
    def report_path(self) -> str | None:
        return self.junit and posixpath.normpath(f"{self.cwd}/{self.junit}")


def _refuse_twins(checks: tuple[Check, ...]) -> tuple[Check, ...]:
    for what, values in (("name", [c.name for c in checks]), ("report", [c.report_path for c in checks])):
        if twins := [value for value, times in Counter(values).items() if value and times > 1]:
            raise ValueError(f"two checks have the {what} '{twins[0]}'; give each its own")
    return checks


Checks = Annotated[tuple[Check, ...], Field(max_length=MOST_CHECKS), AfterValidator(_refuse_twins)]
