"""Takes other people's commits into a change, as `git pull --autostash` would. No checkout is touched."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.git.change import Change
from core.git.measuring import Measurer
from core.git.merging import apply, merge, scratch_commit
from core.git.mirror import Base

REPLACES = (
    "Replace the branch's earlier commits\n\nThey were rewritten, and this branch is never force-pushed."
)


@dataclass(frozen=True)
class TakenIn:
    change: Change
    """Its HEAD and files have moved, and it has yet to be placed."""
    before_run: str
    conflicts: tuple[str, ...] = ()
    staged: str | None = None
    """While HEAD's own merge has conflicts: its tree, without the uncommitted work."""
    has_lost_commits: bool = False


async def descend_from(measurer: Measurer, change: Change, pushed: str) -> Change:
    """The same files on top of `pushed`, which an amend, a reset or a rebase had left behind."""
    graph, store = measurer.graph, measurer.store
    tips = [change.head, *change.merging]
    match await measurer.own_commits(change):
        case []:
            head, *merging = await graph.independent([pushed, *tips, *change.upstream])
            return change.but(head=head, merging=tuple(merging))
        case [only]:
            parents = await graph.independent([pushed, *only.parents])
            if parents == [pushed] and only.tree == await graph.tree_of(pushed):
                return change.but(head=pushed)
            return change.but(head=await scratch_commit(store, only.tree, parents, only.message))
        case _:
            return change.but(head=await scratch_commit(store, change.head, [pushed, change.head], REPLACES))


async def take_in(
    measurer: Measurer, change: Change, before_run: str, newer: Base, *, replaces: str | None, on_top: bool
) -> TakenIn | None:
    """None if it has `newer` already. With `on_top`, the agent's commits are replayed on that if they can be.

    If `newer` is a rebase or a squash of `replaces`, only what came after that is carried over.
    """
    graph, store, theirs = measurer.graph, measurer.store, newer.commit
    parents = await graph.independent([change.head, *change.merging, *change.upstream])
    incoming, absorbed = theirs, [theirs]
    is_rewritten = bool(
        replaces and await graph.contains(parents, replaces) and not await graph.contains([theirs], replaces)
    )
    # After a force-push that only drops commits, it has `newer` and too much besides.
    if await graph.contains(parents, theirs) and not (
        replaces and is_rewritten and await graph.contains([replaces], theirs)
    ):
        return None
    if replaces and is_rewritten:
        incoming, absorbed = await scratch_commit(store, theirs, [replaces, theirs]), [theirs, replaces]
    files = await merge(store, change.tree, parents, incoming)
    before_run = (await merge(store, before_run, parents, incoming)).tree

    def moved(
        head: str, merging: Sequence[str] = (), staged: str | None = None, lost: bool = False
    ) -> TakenIn:
        after = change.but(tree=files.tree, head=head, merging=tuple(merging))
        return TakenIn(after, before_run, files.conflicts, staged, lost)

    kept = await graph.outside(absorbed, change.upstream)
    if not change.commits and (not kept or change.merging or parents != [change.head]):
        return moved(theirs, kept)
    if on_top and not kept and (replayed := await _replay(measurer, change, theirs)):
        return moved(replayed)
    if incoming != theirs:
        return moved(theirs, kept, lost=bool(change.commits))
    head = change.head
    if change.merging:
        head = await scratch_commit(store, change.tree, parents, "Merge newer commits")
    commits = await merge(store, head, [head], theirs)
    if commits.conflicts:
        return moved(head, [theirs], commits.tree)
    return moved(await scratch_commit(store, commits.tree, [head, theirs], f"Merge branch '{newer.branch}'"))


async def _replay(measurer: Measurer, change: Change, onto: str) -> str | None:
    """None if a commit is a merge, or conflicts."""
    store = measurer.store
    for commit in await measurer.own_commits(change):
        if len(commit.parents) != 1 or change.merging:
            return None
        picked = await apply(store, commit.parents[0], commit.id, onto)
        if picked.conflicts:
            return None
        if picked.tree != await measurer.graph.tree_of(onto):
            onto = await scratch_commit(store, picked.tree, [onto], commit.message)
    return onto
