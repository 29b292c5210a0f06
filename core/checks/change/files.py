"""One changed file, and the part of it that is tests or says how they are run."""

import hashlib
import os
from dataclasses import dataclass

from core.checks.change.languages import language_of
from core.decoding import readable_name
from core.git.tree_editing import Blob, Text


@dataclass(frozen=True)
class ChangedFile:
    path: str
    old: Blob | None
    new: Blob | None
    old_text: str | None = None
    """None if there is no such file, or it wasn't read."""
    new_text: str | None = None

    @property
    def name(self) -> str:
        return readable_name(self.path)


@dataclass(frozen=True)
class Split:
    """Two versions of a file that holds both code and tests, taken apart."""

    old_tests: str
    new_tests: str
    put_back: str
    """The new code with the old tests."""


@dataclass(frozen=True)
class SuiteEdit:
    """What a change does to the tests in one file."""

    file: ChangedFile
    old: str
    new: str
    put_back: Blob | Text | None
    """The file with its tests as they were."""
    alone: Blob | Text | None
    """The file as it was, but with its new tests."""
    is_whole: bool
    """The file holds no code of the project."""

    @property
    def holds_code(self) -> bool:
        return not self.is_whole and bool(language_of(self.file.path))

    @property
    def digest(self) -> str:
        """Of what an acceptance covers."""
        if self.is_whole:
            return self.file.new.id if self.file.new else "deleted"
        return hashlib.sha256(os.fsencode(self.new)).hexdigest()
