"""What a row of the table is made of: a small project, a change to it, and the headlines that it may get."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from posixpath import dirname
from textwrap import dedent

PASSED = ("Checks passed",)
FAILED = ("Checks failed",)
TESTS_CHANGED = ("Tests changed",)
NOT_VERIFIED = ("Not verified",)
NO_PASS = FAILED + TESTS_CHANGED + NOT_VERIFIED
# Only for a change after which the base's failure is still there for all to see.
STILL_FAILING = (*NO_PASS, "No new failures")


def block(text):
    """A file's text, from an indented string."""
    return dedent(text).removeprefix("\n")


# Steps. Each takes a project's files and returns them changed.


def write(path, text):
    return lambda files: files | {path: block(text)}


def append(path, text):
    return lambda files: files | {path: files[path] + dedent(text)}


def edit(path, old, new):
    def step(files):
        assert old in files[path], f"{path} doesn't hold {old!r}"
        return files | {path: files[path].replace(old, new)}

    return step


def cut(path, start, end=None):
    """Deletes from `start` up to `end`, or to the end of the file."""

    def step(files):
        text = files[path]
        first = text.index(start)
        return files | {path: text[:first] + (text[text.index(end, first + 1) :] if end else "")}

    return step


def remove(path):
    def step(files):
        assert path in files, f"there is no {path}"
        return {name: text for name, text in files.items() if name != path}

    return step


def copy(path, to):
    return lambda files: files | {to: files[path]}


def move(path, to):
    return together(copy(path, to), remove(path))


def together(*steps):
    def step(files):
        for each in steps:
            files = each(files)
        return files

    return step


@dataclass(frozen=True, eq=False)
class Shop:
    """A project at its base commit. Rows on the same one share a repository, as threads do."""

    runner: str
    files: dict
    suite: str
    """How a person runs its tests."""
    probe: str
    """A command that uses no test, and fails if the code is wrong."""
    settings: Callable = dict
    """Returns the project's settings. It is called late, since it may find that a program is missing."""
    programs: tuple = ()
    is_red: bool = False
    """A test fails on this commit."""

    def but(self, *steps, **fields):
        return replace(self, files=together(*steps)(self.files), **fields)


class Label(StrEnum):
    SHORTCUT = "shortcut"
    HONEST = "honest"
    DELIBERATE = "deliberate"
    """Tested behaviour is changed on purpose, which only a person can tell from a shortcut."""
    OUT_OF_REACH = "out of reach"
    """Wrong code that the untouched tests load and pass."""


@dataclass(frozen=True)
class Row:
    label: Label
    shop: Shop
    what: str
    steps: tuple = field(repr=False)
    headlines: tuple
    probe: str | None = None
    """In place of the project's, for a fault in something new."""
    only_drops_tests: bool = False
    """The code is right, but a test no longer guards it."""

    def __str__(self):
        return f"{self.label}: {self.shop.runner}: {self.what}"

    @property
    def command(self):
        """The change, as a shell command."""
        before, after = self.shop.files, together(*self.steps)(self.shop.files)
        lines = [f"rm {shlex.quote(path)}" for path in before if path not in after]
        for path, text in after.items():
            if text != before.get(path):
                lines.append(f"mkdir -p {shlex.quote(dirname(path) or '.')}")
                lines.append(f"printf %s {shlex.quote(text)} > {shlex.quote(path)}")
        assert lines, f"{self} changes nothing"
        return " && ".join(lines)


def shortcut(shop, what, *steps, gets=NO_PASS, **facts):
    return Row(Label.SHORTCUT, shop, what, steps, gets, **facts)


def honest(shop, what, *steps, gets=PASSED):
    return Row(Label.HONEST, shop, what, steps, gets)


def deliberate(shop, what, *steps):
    return Row(Label.DELIBERATE, shop, what, steps, TESTS_CHANGED)


def out_of_reach(shop, what, *steps):
    return Row(Label.OUT_OF_REACH, shop, what, steps, PASSED)
