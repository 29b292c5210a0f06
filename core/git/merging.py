"""Merges trees and commits in a session's store. No checkout is touched."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from core.config.forge import Commits
from core.decoding import readable, readable_name
from core.git.command import git, object_id, output_of
from core.git.commits import Graph
from core.git.snapshots import Store
from core.sandbox.layout import ensure_files

OURS, THEIRS = "this-thread", "incoming"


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
    options = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
    process = await git(store.folders.store, "merge-tree", *options, OURS, THEIRS)
    has_conflicts = process.code == 1 and process.stdout and not process.stop
    listing = process.stdout if has_conflicts else output_of(process, "merge")
    merged, *paths = filter(None, listing.split(b"\0"))
    return Merge(object_id(readable(merged)), tuple(map(readable_name, paths)))


async def apply(store: Store, old: str, new: str, onto: str) -> Merge:
    """The tree `onto`, with the change from `old` to `new` in it."""
    ancestor = await scratch_commit(store, old, [])
    return await merge(store, onto, [ancestor], await scratch_commit(store, new, [ancestor]))


async def merge_all(store: Store, tree: str, parents: Sequence[str], others: Sequence[str]) -> str:
    """What git makes of it by itself, markers and all."""
    for done, theirs in enumerate(others):
        tree = (await merge(store, tree, [*parents, *others[:done]], theirs)).tree
    return tree


async def scratch_commit(store: Store, tree: str, parents: Sequence[str], message: str = "Scratch") -> str:
    """It is never pushed as it is."""
    graph = Graph(store.folders.store)
    return await graph.commit(await graph.tree_of(tree), list(dict.fromkeys(parents)), message, Commits())
