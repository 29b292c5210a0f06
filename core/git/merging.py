"""Merges commits into a snapshot, in the session's store, and shows the agent's git the result."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.config.forge import Commits
from core.decoding import readable, readable_name
from core.errors import FileError
from core.git.command import git, object_id, output_of
from core.git.commits import Graph
from core.git.mirror import Base
from core.git.snapshots import Store
from core.sandbox.folder import Folder
from core.sandbox.layout import ensure_files

OURS, THEIRS = "this-thread", "incoming"
_MARKER = f"^(<{{7,}} {OURS}|>{{7,}} {THEIRS})"


@dataclass(frozen=True)
class Merge:
    tree: str
    conflicts: tuple[str, ...]
    """Paths. Text files among them hold markers."""


async def merge(store: Store, tree: str, parents: Sequence[str], theirs: str) -> Merge:
    """`parents` are the commits that the snapshot `tree` was built on."""
    ours = await scratch_commit(store, tree, parents)
    # Git labels the markers with the names that it is given.
    names = {f"refs/heads/{OURS}": f"{ours}\n", f"refs/heads/{THEIRS}": f"{object_id(theirs)}\n"}
    await asyncio.to_thread(ensure_files, store.folders.store, names)
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    process = await git(store.folders.store, "merge-tree", *options, OURS, THEIRS)
    has_conflicts = process.code == 1 and process.stdout and not process.stop
    listing = process.stdout if has_conflicts else output_of(process, "merge (that takes git 2.38 or newer)")
    merged, *paths = filter(None, listing.split(b"\0"))
    return Merge(object_id(readable(merged)), tuple(map(readable_name, paths)))


async def scratch_commit(store: Store, tree: str, parents: Sequence[str]) -> str:
    """One that only tells a merge what descends from what. It is never pushed."""
    graph = Graph(store.folders.store)
    return await graph.commit(await graph.tree_of(tree), parents, "Scratch", Commits())


async def files_with_markers(store: Store, base: str, tree: str) -> list[str]:
    options = ("-r", "-z", "--name-only", f"-G{_MARKER}")
    process = await git(store.folders.store, "diff-tree", *options, object_id(base), object_id(tree))
    return [readable_name(name) for name in output_of(process, "look for conflicts").split(b"\0") if name]


async def point_own_git_at(store: Store, checkout: Folder, base: Base, upstream: Base) -> None:
    """As `git reset` would, but by writing files: no git may read the agent's folder on the host."""
    with tempfile.TemporaryDirectory(dir=store.folders.store) as scratch:
        index = Path(scratch, "index")
        reading = await git(
            store.folders.store, "read-tree", f"--index-output={index}", object_id(base.commit)
        )
        output_of(reading, "update the checkout's index")
        files = {
            "index": await asyncio.to_thread(index.read_bytes),
            f"refs/heads/{base.branch}": f"{base.commit}\n".encode(),
            f"refs/remotes/origin/{upstream.branch}": f"{upstream.commit}\n".encode(),
            "HEAD": f"ref: refs/heads/{base.branch}\n".encode(),
        }
        # The folder is the agent's to break, and nothing of ours depends on it.
        with suppress(FileError):
            for name, content in files.items():
                parts = (".git", *name.split("/"))
                await asyncio.to_thread(checkout.replace, parts, content)
