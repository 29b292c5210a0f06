"""Fetches what a tree only points to: submodules and LFS content. Both go among the mirror's objects."""

from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from core.errors import WorkspaceError
from core.git.command import git, object_id, output_of
from core.git.mirror import Mirror
from core.git.snapshots import Store
from core.git.submodule_urls import locate
from core.git.trees import entries

DEEPEST_MODULE = 5
MOST_MODULES = 200
REMEMBERED_TREES = 64


@dataclass(frozen=True)
class Module:
    path: str
    commit: str
    objects: Path
    """From the mirror's objects."""


@dataclass
class LinkedContent:
    tree: str
    """Its id, even where a commit named it."""
    modules: list[Module] = field(default_factory=list)
    """Each comes before those inside it."""
    links: dict[str, str] = field(default_factory=dict)
    """The commit of each submodule of the tree itself, whether or not it could be fetched."""
    has_lfs: bool = False
    has_filters: bool = False
    """For LFS, or of any other kind."""
    files: int = 0
    gaps: list[str] = field(default_factory=list)
    """What couldn't be fetched, and why."""


# A tree never changes, whichever repository holds it.
_surveyed: LRUCache[str, LinkedContent] = LRUCache(REMEMBERED_TREES)


async def survey(folder: Path, tree: str) -> LinkedContent:
    """Fetches nothing, and so finds no `modules`."""
    if not (known := _surveyed.get(tree)):
        known = _surveyed[tree] = await _survey(folder, tree)
    return deepcopy(known)


async def _survey(folder: Path, tree: str) -> LinkedContent:
    listed = await entries(folder, tree)
    named = await git(folder, "rev-parse", f"{object_id(tree)}^{{tree}}")
    tree = output_of(named, "read the tree").decode().strip()
    linked = LinkedContent(
        tree, links={entry.path: entry.id for entry in listed if entry.is_submodule}, files=len(listed)
    )
    if rules := [entry.id for entry in listed if entry.path.rpartition("/")[2] == ".gitattributes"]:
        texts = await git(folder, "cat-file", "--batch", stdin="\n".join([*rules, ""]).encode())
        attributes = output_of(texts, "read .gitattributes")
        linked.has_lfs, linked.has_filters = b"filter=lfs" in attributes, b"filter=" in attributes
    return linked


async def gather(store: Store, tree: str, commits: list[str]) -> LinkedContent:
    """The submodules of `tree`, and the LFS content of `commits`."""
    linked = await survey(store.folders.store, tree)
    gatherer = _Gatherer(store.mirror, linked)
    for commit in dict.fromkeys(commits) if linked.has_lfs else ():
        await gatherer.add_lfs(store.mirror, commit)
    if linked.links:
        # Any other branch could name a repository that only the service's credentials can read.
        urls = await _urls(store.mirror, await store.mirror.trusted_commit(commits[0]))
        urls |= await _urls(store.mirror, await store.mirror.configured_head())
        await gatherer.add_modules(store.mirror, linked.links, urls, ())
    return linked


@dataclass(frozen=True)
class _Gatherer:
    top: Mirror
    linked: LinkedContent

    async def add_lfs(self, mirror: Mirror, commit: str) -> None:
        try:
            await mirror.fetch_lfs(commit, self.top.lfs)
        except WorkspaceError as error:
            self.linked.gaps.append(f"Some LFS files are only pointers. {error}")

    async def add_modules(
        self, parent: Mirror, links: dict[str, str], urls: dict[str, str], above: tuple[str, ...]
    ) -> None:
        for path, commit in links.items():
            try:
                await self._add_module(parent, commit, urls.get(path), (*above, path))
            except WorkspaceError as error:
                self.linked.gaps.append(f"The submodule {'/'.join((*above, path))} is empty: {error}")

    async def _add_module(self, parent: Mirror, commit: str, url: str | None, place: tuple[str, ...]) -> None:
        if not url:
            raise WorkspaceError("the .gitmodules of the project's configured branch has no address for it.")
        if len(place) > DEEPEST_MODULE or len(self.linked.modules) >= MOST_MODULES:
            raise WorkspaceError(f"at most {MOST_MODULES} are fetched, {DEEPEST_MODULE} levels deep.")
        mirror = self.top.module(locate(url, parent.url, self.top.url))
        if not await mirror.obtain(commit):
            raise WorkspaceError(f"none of its branches and tags has the commit {commit[:12]}.")
        objects = (mirror.path / "objects").relative_to(self.top.path / "objects")
        self.linked.modules.append(Module("/".join(place), commit, objects))
        inner = await survey(mirror.path, commit)
        if inner.has_lfs:
            await self.add_lfs(mirror, commit)
        if inner.links:
            await self.add_modules(mirror, inner.links, await _urls(mirror, commit), place)


async def _urls(mirror: Mirror, commit: str) -> dict[str, str]:
    listing = await git(
        mirror.path, "config", "-z", "--no-includes", f"--blob={commit}:.gitmodules", "--list"
    )
    pairs = (entry.partition("\n") for entry in listing.stdout.decode(errors="replace").split("\0"))
    values = {key: value for key, _, value in pairs}
    return {
        path: values.get(key.removesuffix("path") + "url", "")
        for key, path in values.items()
        if key.endswith(".path")
    }
