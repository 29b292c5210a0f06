"""Skills on the service's own disk: the package's and the operator's. All of this blocks."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from core.decoding import readable_name
from core.sessions.events import SkillSource
from core.skills.document import FILE_NAMES, LARGEST_DOCUMENT, BrokenSkill
from core.skills.sources import MOST_FILES, MOST_FOLDERS, NO_DOCUMENT, Candidate, require_modest
from core.workspace.skill_files import Supply

BUILT_IN = Path(__file__).with_name("built-in")
_LEFT_OUT = {".git", ".env", ".venv", "__pycache__", "node_modules"}


def candidates(root: Path, source: SkillSource) -> list[Candidate]:
    try:
        folders = sorted(each for each in root.iterdir() if each.is_dir() and not each.name.startswith("."))
    except OSError as error:
        return [Candidate(source, "skills.folder", BrokenSkill(f"it can't be read ({error.strerror})"))]
    return [Candidate(source, readable_name(each.name), _document(each)) for each in folders[:MOST_FOLDERS]]


def files(folder: Path) -> list[Supply]:
    try:
        paths = list(islice(_paths(folder), MOST_FILES + 1))
        require_modest([path.stat().st_size for path in paths])
        return [
            Supply(path.relative_to(folder).parts, path.read_bytes(), os.access(path, os.X_OK))
            for path in paths
        ]
    except OSError as error:
        raise BrokenSkill(f"one of its files can't be read ({error.strerror})") from None


def _document(folder: Path) -> bytes | BrokenSkill:
    try:
        if not (path := next((folder / name for name in FILE_NAMES if (folder / name).is_file()), None)):
            return BrokenSkill(NO_DOCUMENT)
        with path.open("rb") as file:
            return file.read(LARGEST_DOCUMENT + 1)
    except OSError as error:
        return BrokenSkill(f"its SKILL.md can't be read ({error.strerror})")


def _paths(folder: Path) -> Iterator[Path]:
    """A link that leads out is left out: skills are downloaded, and the service's secrets lie nearby."""
    home = folder.resolve()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - _LEFT_OUT)
        for path in (Path(parent, name) for name in sorted(set(names) - _LEFT_OUT)):
            is_document = path.parent == folder and path.name in FILE_NAMES
            if path.is_file() and (is_document or path.resolve().is_relative_to(home)):
                yield path
