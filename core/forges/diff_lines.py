"""Which lines of a pull request can take a comment: those that its diff shows, on the new side.

GitHub refuses a whole review for one comment elsewhere. GitLab refuses that comment, and wants the old
path of every line and the old number of an unchanged one. Gitea takes it, and leaves it out of the diff.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from core.decoding import readable
from core.forges.records import Remark
from core.git.command import git, object_id, output_of
from core.sandbox.processes import Stop

LARGEST_PATCH = 500_000
"""Of one file. Forges don't show a larger one."""
_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")


async def place(folder: Path, old: str, new: str, remarks: Sequence[Remark]) -> list[Remark | None]:
    """Each remark with its place in the diff between two commits, or None if it has none."""
    compare = ("diff-tree", "-r", "--find-renames", "--diff-filter=AMR", object_id(old), object_id(new))
    sources = _old_paths(output_of(await git(folder, *compare, "-z", "--name-status"), "list the change"))
    shown: dict[str, dict[int, int | None]] = {}
    for path in {remark.path for remark in remarks} & sources.keys():
        only = (f":(literal){each}" for each in (sources[path], path))
        process = await git(folder, *compare, "--patch", "--unified=3", "--", *only, limit=LARGEST_PATCH)
        if process.stop is not Stop.OUTPUT:
            shown[path] = lines_of(output_of(process, "read the change"))
    return [
        replace(each, old_path=sources[each.path], old_line=shown[each.path][each.line])
        if each.line in shown.get(each.path, ())
        else None
        for each in remarks
    ]


def lines_of(patch: bytes) -> dict[int, int | None]:
    """The new side's lines in one file's patch, each with its old number unless it was added."""
    lines: dict[int, int | None] = {}
    old = new = 0
    for line in patch.split(b"\n"):
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
        elif new and (sign := line[:1]) in (b" ", b"+", b"-"):
            if sign != b"-":
                lines[new] = old if sign == b" " else None
            old, new = old + (sign != b"+"), new + (sign != b"-")
    return lines


def _old_paths(listing: bytes) -> dict[str, str]:
    """By each file's new path. Only a renamed file is listed with two."""
    fields, sources = map(readable, listing.split(b"\0")[:-1]), {}
    for status in fields:
        source = next(fields)
        sources[next(fields) if status.startswith("R") else source] = source
    return sources
