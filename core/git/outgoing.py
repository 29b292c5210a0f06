"""What a push would carry, and the commits that carry it: the agent's own, made anew under our name."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from core.config.forge import Commits
from core.decoding import readable, readable_name
from core.git.change import Change
from core.git.command import git, output_of
from core.git.commits import Commit, Graph
from core.git.snapshots import Store
from core.git.staging import RUNNABLE_FILTERS
from core.git.tree_editing import Blob, changed_blobs, read_texts
from core.git.worktree import Worktree

LONGEST_MESSAGE = 20_000
USUAL_MARKER = 7
_LFS_POINTER = re.compile(r"^oid sha256:", re.MULTILINE)
_TRAILERS = re.compile(r"(?:(?:[\w-]+: |\(cherry picked from commit ).*(?:\n[ \t].*)*(?:\n|$))+")
_OWN_SIGN_OFF = re.compile(r"(?<=^Signed-off-by: )Threadsmith <threadsmith@localhost>$", re.MULTILINE)


@dataclass(frozen=True)
class Version:
    """A file as a commit or the uncommitted work has it, and as none of their parents do."""

    path: str
    blob: Blob
    before: tuple[Blob, ...]
    commit: Commit | None


@dataclass(frozen=True)
class UnpushableFiles:
    """Paths that must not be pushed. One that is only so in a commit has that after it."""

    marked: list[str]
    unfiltered: list[str]
    linked: list[str]


async def new_versions(store: Store, change: Change, commits: Sequence[Commit]) -> list[Version]:
    """The uncommitted ones first. What the origin has already is left out."""
    steps = [(change.tree, (change.head, *change.merging), None), *((c.tree, c.parents, c) for c in commits)]
    found = []
    for tree, parents, commit in steps:
        sides = [await changed_blobs(store, parent, tree) for parent in parents]
        for path, (_, blob) in sides[0].items() if sides else ():
            if blob and all(path in side for side in sides):
                found.append(Version(path, blob, tuple(filter(None, (s[path][0] for s in sides))), commit))
    upstream = await Graph(store.mirror.path).present(each.blob.id for each in found)
    return [each for each in found if each.blob.id not in upstream]


async def touched_paths(store: Store, commit: Commit) -> list[str]:
    """Where it differs from all of its parents: deletions too, and content that the origin has."""
    parents = commit.parents or (await Graph(store.folders.store).empty_tree(),)
    first, *others = [await changed_blobs(store, parent, commit.tree) for parent in parents]
    return [path for path in first if all(path in side for side in others)]


async def find_unfit(worktree: Worktree, change: Change, versions: Sequence[Version]) -> UnpushableFiles:
    store = worktree.store
    filters = await worktree.stager.attributes({each.path for each in versions}, "filter")
    in_lfs = [each for each in versions if filters.get(each.path) == "lfs"]
    pointers = await read_texts(store, (each.blob.id for each in in_lfs))
    contents = [each for each in in_lfs if not _LFS_POINTER.search(pointers.get(each.blob.id, "")[:1024])]
    modules = await worktree.module_edits(change)
    return UnpushableFiles(
        marked=await find_marked(worktree, change, versions),
        unfiltered=await _named(
            store, change, (v for v in versions if filters[v.path] not in RUNNABLE_FILTERS)
        ),
        linked=sorted([*await _named(store, change, contents), *modules]),
    )


async def find_marked(worktree: Worktree, change: Change, versions: Sequence[Version]) -> list[str]:
    """Those with more conflict markers than before. A file that is about them can set a longer size."""
    store, suspects = worktree.store, set()
    for commit in {each.commit for each in versions}:
        trees = (commit.parents[0], commit.tree) if commit else (change.head, change.tree)
        options = ("-r", "-z", "--name-only", "-G^(<{7,}|>{7,})( |\r?$)")
        listing = output_of(
            await git(store.folders.store, "diff-tree", *options, *trees), "look for conflicts"
        )
        suspects |= {(commit, readable_name(name)) for name in listing.split(b"\0")}
    found = [each for each in versions if (each.commit, readable_name(each.path)) in suspects]
    sizes = await worktree.stager.attributes({each.path for each in found}, "conflict-marker-size")
    texts = await read_texts(store, (blob.id for each in found for blob in (each.blob, *each.before)))

    def has_more(version: Version) -> bool:
        size = sizes[version.path] if re.fullmatch(r"\d{1,3}", sizes[version.path]) else USUAL_MARKER
        marker = re.compile(rf"^(?:<{{{size},}}|>{{{size},}})(?: \S|\r?$)", re.MULTILINE)
        # In one that is too large to read, git's word counts.
        return version.blob.id not in texts or len(marker.findall(texts[version.blob.id])) > max(
            (len(marker.findall(texts.get(blob.id, ""))) for blob in version.before), default=0
        )

    return await _named(store, change, filter(has_more, found))


async def _named(store: Store, change: Change, versions: Iterable[Version]) -> list[str]:
    names: dict[str, str] = {}
    for each in versions:
        name = readable_name(each.path)
        if each.commit and each.path not in names:
            now = await git(store.folders.store, "rev-parse", f"{change.tree}:{each.path}")
            name += f" in commit {each.commit.id[:10]}" * (readable(now.stdout).strip() != each.blob.id)
        names.setdefault(each.path, name)
    return list(names.values())


@dataclass(frozen=True)
class Committer:
    graph: Graph
    author: Commits
    trailers: Sequence[str]
    make_safe: Callable[[str], str]
    """For what the agent wrote."""

    async def commit(self, change: Change, own: Sequence[Commit], message: str) -> tuple[str, ...]:
        """The commits to push, the head last. Uncommitted work goes on top, with `message`."""
        made: dict[str, str] = {}
        for commit in own:
            parents = [made.get(parent, parent) for parent in commit.parents]
            text = self._message(_with_new_ids(commit.message, made))
            made[commit.id] = await self.graph.commit(commit.tree, parents, text, self.author)
        tips = [made.get(tip, tip) for tip in (change.head, *change.merging)]
        parents = await self.graph.independent([*tips, *change.upstream])
        if len(parents) == 1 and await self.graph.tree_of(parents[0]) == change.tree:
            return (*(each for each in made.values() if each != parents[0]), parents[0])
        return (*made.values(), await self.graph.commit(change.tree, parents, message, self.author))

    def _message(self, written: str) -> str:
        # Only the service says who asked.
        text = re.sub(r"(?im)^Requested-by\s*:.*\n?", "", self.make_safe(written)[:LONGEST_MESSAGE]).strip()
        text = re.sub(r"\n+# Conflicts:(?:\n#\t.*)+", "", text)
        text = _OWN_SIGN_OFF.sub(lambda _: f"{self.author.name} <{self.author.email}>", text)
        above, _, last = text.rpartition("\n\n")
        gap = "\n" if above and _TRAILERS.fullmatch(last) else "\n\n"
        ours = "\n".join(line for line in self.trailers if line not in last.split("\n"))
        return f"{text or 'Update files'}{gap}{ours}".rstrip() + "\n"


def _with_new_ids(message: str, made: dict[str, str]) -> str:
    """A revert names the commit that it takes back."""

    def renamed(found: re.Match[str]) -> str:
        return next((new[: len(found[0])] for old, new in made.items() if old.startswith(found[0])), found[0])

    return re.sub(r"\b[0-9a-f]{7,64}\b", renamed, message[:LONGEST_MESSAGE])
