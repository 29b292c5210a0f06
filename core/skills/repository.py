"""A repository's skills, read from the mirror. The agent's own edits to them change nothing here."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core.git.command import git, object_id, output_of
from core.sessions.events import SkillSource
from core.skills.document import FILE_NAMES, LARGEST_DOCUMENT, TOO_LARGE, BrokenSkill
from core.skills.sources import MOST_FOLDERS, NO_DOCUMENT, Candidate, require_modest
from core.workspace.skill_files import Supply

ROOTS = (".agents/skills", ".claude/skills")
_PURPOSE = "read the repository's skills"
_EXECUTABLE = b"100755"
_FILE = re.compile(rb"(100\d+) blob (\w+) +(\d+)\t(.*)", re.DOTALL)


@dataclass(frozen=True)
class _Object:
    id: str
    is_folder: bool
    size: int


async def candidates(mirror: Path, commit: str) -> list[Candidate]:
    folders = await _folders(mirror, commit)
    found = await _look_up(mirror, commit, [f"{each}/{name}" for each in folders for name in FILE_NAMES])
    documents = {
        path.rpartition("/")[0]: each for path, each in reversed(found.items()) if not each.is_folder
    }
    contents = await _contents(
        mirror, [each.id for each in documents.values() if each.size <= LARGEST_DOCUMENT]
    )

    def document(folder: str) -> bytes | BrokenSkill:
        if folder not in documents:
            return BrokenSkill(NO_DOCUMENT)
        return contents.get(documents[folder].id, BrokenSkill(TOO_LARGE))

    return [Candidate(SkillSource.REPOSITORY, path, document(path), tree) for path, tree in folders.items()]


async def files(mirror: Path, tree: str) -> list[Supply]:
    """Its regular files. Links and submodules are left out."""
    listing = output_of(await git(mirror, "ls-tree", "-r", "-l", "-z", object_id(tree)), _PURPOSE)
    rows = [row for line in listing.split(b"\0") if (row := _FILE.fullmatch(line))]
    require_modest([int(row[3]) for row in rows])
    contents = await _contents(mirror, [row[2].decode() for row in rows])
    return [
        Supply(tuple(os.fsdecode(row[4]).split("/")), contents[row[2].decode()], row[1] == _EXECUTABLE)
        for row in rows
    ]


async def _folders(mirror: Path, commit: str) -> dict[str, str]:
    """Each skill's folder and its id. One root is often a link to the other, so equal folders count once."""
    paths = []
    for root, found in (await _look_up(mirror, commit, ROOTS)).items():
        if found.is_folder:
            listing = output_of(await git(mirror, "ls-tree", "-z", "--name-only", found.id), _PURPOSE)
            names = listing.decode(errors="replace").split("\0")[:-1]
            paths += [f"{root}/{name}" for name in names if name.isprintable() and not name.startswith(".")]
    firsts: dict[str, str] = {}
    for path, found in (await _look_up(mirror, commit, paths[:MOST_FOLDERS])).items():
        if found.is_folder:
            firsts.setdefault(found.id, path)
    return {path: tree for tree, path in firsts.items()}


async def _look_up(mirror: Path, commit: str, paths: Sequence[str]) -> dict[str, _Object]:
    """Those that exist, following links that stay inside the repository."""
    answers = await _ask(mirror, [f"{object_id(commit)}:{path}" for path in paths], "--batch-check")
    found = {}
    for path in paths:
        line = answers.readline()
        if row := re.fullmatch(rb"(\w+) (blob|tree) (\d+)\n", line):
            found[path] = _Object(row[1].decode(), row[2] == b"tree", int(row[3]))
        elif astray := re.fullmatch(rb"(?:symlink|dangling|loop|notdir) (\d+)\n", line):
            answers.read(int(astray[1]) + 1)
    return found


async def _contents(mirror: Path, ids: Sequence[str]) -> dict[str, bytes]:
    answers = await _ask(mirror, ids, "--batch")
    return {each: answers.read(int(answers.readline().split()[2]) + 1)[:-1] for each in ids}


async def _ask(mirror: Path, names: Sequence[str], how: str) -> io.BytesIO:
    if not names:
        return io.BytesIO()
    request = "".join(f"{name}\n" for name in names).encode()
    return io.BytesIO(
        output_of(await git(mirror, "cat-file", how, "--follow-symlinks", stdin=request), _PURPOSE)
    )
