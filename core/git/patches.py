"""A session's unpushed work as patches, made from its store alone."""

import asyncio
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from core.config.forge import Commits
from core.git.change import Change
from core.git.command import git, object_id, output_of
from core.git.commits import Commit, Graph
from core.git.comparison import compared_trees
from core.sandbox.processes import Stop

MOST_COMMITS = 200
_FORMAT = ("--stdout", "--binary", "--full-index", "--no-signature", "--no-textconv", "--no-ext-diff")
_HEADING = re.compile(rb"(\n@@ [-+\d, ]+ @@) .*")


@dataclass(frozen=True)
class PatchSeries:
    """Commits in one line, oldest first."""

    about: str
    """Such as "the change" or "stash 0"."""
    start: str
    """The commit that they apply to."""
    commits: list[Commit]
    only_adds: bool = False
    """Then `start` is an empty commit of ours, and they apply anywhere."""


async def series_of_change(folder: Path, change: Change) -> PatchSeries | None:
    """None if the origin has it all. Uncommitted work is the last commit."""
    graph, start = Graph(folder), change.upstream[0]
    if change.tree == await graph.tree_of(start):
        return None
    # Checkouts of format 0001 left HEAD where it was when they pushed.
    tip = change.head if await graph.contains([change.head], start) else start
    if change.tree != await graph.tree_of(tip):
        tip = await graph.commit(change.tree, [tip], "Uncommitted work", Commits())
    return await _series(graph, "the change", start, tip)


async def series_of_tips(folder: Path, tips: Mapping[str, str], known: Collection[str]) -> list[PatchSeries]:
    """For stashes, branches and tags that hold more than the origin and the `known` commits do."""
    graph, found, known = Graph(folder), [], list(known)
    for name, tip in tips.items():
        if name.startswith("stash "):
            found += await _of_stash(graph, name, tip)
            continue
        lines = "".join([f"{object_id(tip)}\n", *(f"^{object_id(each)}\n" for each in known)]).encode()
        options = ("--first-parent", "--parents", "--ignore-missing", "--stdin", "--not", "--alternate-refs")
        own = output_of(await git(folder, "rev-list", *options, stdin=lines), "list the commits").decode()
        if rows := [row.split() for row in own.splitlines()]:
            head, below = rows[0][0], rows[-1][1:]
            start = below[0] if below else await _nothing(graph)
            if await graph.tree_of(head) != await graph.tree_of(start):
                found.append(await _series(graph, name, start, head))
            known.append(head)
    return found


async def patch_of(
    folder: Path,
    series: PatchSeries,
    limit: int,
    *,
    only: Collection[str] = (),
    without: Collection[str] = (),
) -> bytes | None:
    """Both `git am` and `git apply` take it. None if it is larger than `limit`."""
    paths = [*(f":(literal){path}" for path in only), *(f":(literal,exclude){path}" for path in without)]
    commits = f"{series.start}..{series.commits[-1].id}"
    process = await git(folder, "format-patch", *_FORMAT, commits, "--", *paths, limit=limit)
    return None if process.stop is Stop.OUTPUT else output_of(process, "make the patch")


async def patch_between(
    folder: Path, old: str, new: str, limit: int, without: Collection[str] = ()
) -> bytes | None:
    """With no commits in it, for `git apply`. None if it is larger than `limit`."""
    paths = (f":(literal,exclude){path}" for path in without)
    options = ("--patch", "--binary", "--full-index", *compared_trees(old, new))
    process = await git(folder, "diff-tree", *options, "--", *paths, limit=limit)
    if process.stop is Stop.OUTPUT:
        return None
    # A hunk's heading quotes a line from far above, which may hold a secret and isn't needed.
    return await asyncio.to_thread(_HEADING.sub, rb"\1", output_of(process, "make the patch"))


async def _series(graph: Graph, about: str, start: str, tip: str) -> PatchSeries:
    """A patch can't hold a merge, so then it is all one commit."""
    commits = await graph.log([tip], [start], MOST_COMMITS)
    below = [start, *(each.id for each in commits)]
    if any(each.parents != (parent,) for each, parent in zip(commits, below, strict=False)):
        whole = await graph.commit(await graph.tree_of(tip), [start], "Unpushed work", Commits())
        commits = await graph.log([whole], [start], 1)
    return PatchSeries(about, start, commits, await graph.tree_of(start) == await graph.empty_tree())


async def _of_stash(graph: Graph, name: str, tip: str) -> list[PatchSeries]:
    """Its first parent is where it was made, and its third has the untracked files."""
    [stash] = await graph.log([tip], [], 1)
    if not stash.parents:
        return []
    start, found = stash.parents[0], []
    if stash.tree != await graph.tree_of(start):
        edits = await graph.commit(stash.tree, [start], stash.message, Commits())
        found.append(await _series(graph, name, start, edits))
    for untracked in stash.parents[2:3]:
        if (tree := await graph.tree_of(untracked)) != await graph.empty_tree():
            nothing = await _nothing(graph)
            added = await graph.commit(tree, [nothing], stash.message, Commits())
            found.append(await _series(graph, f"{name} (new files)", nothing, added))
    return found


async def _nothing(graph: Graph) -> str:
    return await graph.commit(await graph.empty_tree(), [], "Nothing", Commits())
