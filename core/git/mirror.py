"""A project's bare mirror. Checkouts borrow its objects, so it holds nothing private."""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache

from core.config.projects import Project
from core.config.secrets import Secrets
from core.config.section import closest
from core.decoding import excerpt, readable
from core.errors import RepositoryError, ThreadsmithError
from core.git.command import ensure_git_folder, git, object_id, output_of
from core.git.commits import Graph
from core.git.mirror_guard import MirrorGuard, MirrorTurn
from core.git.remote import Mint, RefListing, Remote, parse_refs
from core.git.submodule_urls import SubmoduleAddress
from core.sandbox.layout import ensure_files, make_private, remove_tree
from core.sandbox.processes import Stop

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
LARGEST_INSTRUCTIONS = 32 * 1024
LARGEST_SETTINGS = 500_000
REMEMBERED = 64
PATIENCE_SECONDS = 15
BRANCH_SECONDS: float = 3
"""Somebody is waiting for a form's answer meanwhile."""
SILENT = "The repository doesn't answer."
_LAST_UPDATE = "last-update"
_HEADS = "refs/heads/"
FETCHED = "refs/fetched/"
_LONGEST_HEADER = 100


@dataclass(frozen=True)
class Base:
    branch: str
    commit: str


@dataclass(frozen=True)
class Outage:
    cause: str
    seen_at: float
    """When the mirror was last up to date."""


class Mirror:
    def __init__(
        self,
        name: str,
        project: Project,
        secrets: Secrets,
        path: Path,
        mint: Mint | None = None,
        *,
        anonymous: bool = False,
        is_module: bool = False,
    ) -> None:
        self.path = path
        self.guard = MirrorGuard(path)
        # A submodule's is never pruned, and a command could hold its turns, since sandboxes see it.
        self._is_guarded = not is_module
        self.url = project.repo
        self.lfs = path / "objects/lfs"
        self._project = project
        self._modules: dict[SubmoduleAddress, Mirror] = {}
        self._with_lfs: set[str] = set()
        self._settings_files: LRUCache[tuple[str, str], bytes | None] = LRUCache(REMEMBERED)
        self._trusted: LRUCache[tuple[str, str], str] = LRUCache(REMEMBERED)
        self._name = name
        self._branch = project.branch
        self._secrets = secrets
        self._mint = mint
        self.remote = Remote(name, project, secrets, mint, anonymous=anonymous)
        self._turn = asyncio.Lock()
        self._lfs_turn = asyncio.Lock()
        self.has_moved = asyncio.Event()
        """Set by an update that brought anything new."""
        self._latest: RefListing | None = None
        self._latest_stamp: int | None = None
        self._waiting: asyncio.Task[RefListing] | None = None
        self._is_fetching = False
        self._updates: set[asyncio.Task[RefListing]] = set()

    async def close(self) -> None:
        """An update outlives its callers. Left to the loop's end, one that is just starting git hangs it."""
        for update in (updates := list(self._updates)):
            update.cancel()
        await asyncio.gather(*updates, return_exceptions=True)
        self._waiting = None
        for module in list(self._modules.values()):
            await module.close()

    async def fetch(self, branch: str | None) -> Base:
        return self._choose(await self._update(), branch)

    async def fetch_or_recall(self, branch: str | None) -> tuple[Base, Outage | None]:
        """While the origin is away, the branch is as the mirror last saw it."""
        listing, outage = await self._update_or_recall()
        try:
            return self._choose(listing, branch), outage
        except RepositoryError as error:
            raise (RepositoryError(outage.cause) if outage else error) from None

    async def fetch_ref(self, ref: str) -> str:
        """A commit that may be on no branch, such as a pull request's head. Call `fetch` first."""
        await self.fetch_refs([ref])
        return readable(output_of(await git(self.path, "rev-parse", FETCHED + ref), f"read {ref}")).strip()

    async def fetch_refs(self, refs: Sequence[str]) -> None:
        async with self._turn_to_fetch():
            await asyncio.to_thread(self._remove_leftovers)
            # A pull request's head may have been rewritten since it was last fetched.
            earlier = await git(self.path, "for-each-ref", "--format=%(objectname)", FETCHED)
            await self._note_loose_ends(earlier.stdout.decode().split())
            await self.remote.fetch_refs_into(self.path, {ref: FETCHED + ref for ref in refs})

    async def current(self) -> RefListing:
        """The origin as it is now. Raises RepositoryError while it is away."""
        listing, outage = await self._update_or_recall()
        if outage:
            raise RepositoryError(outage.cause)
        return listing

    async def lacking(self, ids: Iterable[str]) -> list[str]:
        asked = list(ids)
        present = await Graph(self.path).present(asked)
        return [each for each in asked if each not in present]

    @property
    def default_branch(self) -> str | None:
        """The origin's own, as of the last update. It may not be the configured one."""
        latest = self._latest
        return latest.default if latest and f"{_HEADS}{latest.default}" in latest.refs else None

    async def peek(self) -> Base:
        return self._choose(await self.remote.list_refs(), None)

    async def branch_fault(self, branch: str) -> str | None:
        """Why no work can start from it. None also if the origin is slow or away: then a run finds out."""
        if self._latest and _HEADS + branch in self._latest.refs:
            return None
        try:
            listing = await asyncio.wait_for(self.remote.list_refs(), BRANCH_SECONDS)
        except (ThreadsmithError, TimeoutError):
            return None
        try:
            self._choose(listing, branch)
        except RepositoryError as error:
            return str(error)
        return None

    async def require(self, commit: str) -> None:
        """Fetches again if the mirror was deleted."""
        if not await self.obtain(commit):
            raise RepositoryError(f"{self._name} no longer has the commit {commit[:12]}. Start a new thread.")

    async def obtain(self, commit: str) -> bool:
        """Every run comes by here before it borrows anything, and so waits while objects are deleted."""
        if self._is_guarded:
            async with self.guard.wait_for(MirrorTurn.DELETE, shared=True):
                pass
        if commit in (await self._fetched_refs()).values() or await self._has(commit):
            return True
        await self._update()
        if not await self._has(commit):
            # It may come from another node instead, with no ref.
            async with self._turn_to_fetch():
                await self._note_loose_ends([commit])
            with suppress(RepositoryError):
                await self.fetch_ref(commit)
        return await self._has(commit)

    def module(self, address: SubmoduleAddress) -> "Mirror":
        """A submodule's mirror. It lies among this one's objects, which every sandbox of the project sees."""
        if address not in self._modules:
            forge = self._project.forge if address.is_own_host else None
            project = self._project.model_copy(update={"repo": address.url, "forge": forge})
            name = hashlib.sha256(re.sub("//[^/]*@", "//", address.url).encode()).hexdigest()[:16]
            path = self.path / "objects/modules" / name
            mint = self._mint if address.is_own_host else None
            self._modules[address] = Mirror(
                self._name,
                project,
                self._secrets,
                path,
                mint,
                anonymous=not address.is_own_host,
                is_module=True,
            )
        return self._modules[address]

    async def fetch_lfs(self, commit: str, storage: Path) -> None:
        await self._notice_others()
        async with self._lfs_turn:
            if commit in self._with_lfs and await asyncio.to_thread(storage.is_dir):
                return
            try:
                await asyncio.to_thread(self._link_lfs, storage)
                await self.remote.fetch_lfs(self.path, object_id(commit))
            finally:
                # Its logs hold the service's git settings, and sandboxes can read this folder.
                await asyncio.to_thread(remove_tree, storage / "logs")
            self._with_lfs.add(commit)

    async def trusted_commit(self, commit: str) -> str:
        """The newest state of the configured branch that `commit` contains, else that branch's head.

        Not the merge base: that can be a commit inside a merged branch, whose files nobody accepted.
        """
        if (head := await self.configured_head()) == commit:
            return head
        if known := self._trusted.get((head, commit)):
            return known
        lacking = await git(
            self.path, "rev-list", "--first-parent", "--parents", head, f"^{object_id(commit)}"
        )
        oldest = lacking.stdout.decode().strip().rpartition("\n")[2].split()
        if not lacking.ok:
            return head
        return self._trusted.setdefault((head, commit), oldest[1] if len(oldest) > 1 else head)

    async def refs(self) -> dict[str, str]:
        listing = await git(self.path, "for-each-ref", "--format=%(objectname)%09%(refname)")
        return parse_refs(readable(output_of(listing, f"read the mirror of {self._name}")))

    async def known_refs(self) -> Mapping[str, str]:
        """As of the last update, which spares asking git."""
        await self._notice_others()
        return self._latest.refs if self._latest else await self.refs()

    async def instructions(self, commit: str) -> str:
        for name in INSTRUCTION_FILES:
            request = f"{object_id(commit)}:{name}\n".encode()
            arguments = ("cat-file", "--batch", "--follow-symlinks")
            process = await git(self.path, *arguments, stdin=request, limit=4 * LARGEST_INSTRUCTIONS)
            is_cut = process.stop is Stop.OUTPUT
            header, _, content = (process.stdout if is_cut else output_of(process, f"read {name}")).partition(
                b"\n"
            )
            if header.split()[1] == b"blob":
                mark = f"\n[Cut here. Read {name} for the rest.]"
                return excerpt(content[:-1], LARGEST_INSTRUCTIONS, self._secrets, mark, whole=not is_cut)
        return ""

    async def configured_head(self) -> str:
        return (await self.configured()).commit

    async def configured(self) -> Base:
        """As last fetched, so it costs no round trip unless nothing was fetched yet."""
        await self._notice_others()
        return self._choose(self._latest or (await self._update_or_recall())[0], None)

    async def read(self, commit: str, path: str, limit: int) -> bytes | None:
        """None unless `path` is, or links to, a file of at most `limit` bytes."""
        if "\n" in path or "\0" in path or path.startswith(("./", "../")):
            return None
        request = f"{object_id(commit)}:{path}\n".encode()
        arguments = ("cat-file", "--batch", "--follow-symlinks")
        process = await git(
            self.path, *arguments, stdin=request, limit=limit + len(request) + _LONGEST_HEADER
        )
        if process.stop is Stop.OUTPUT:
            return None
        header, _, content = output_of(process, f"read {path}").partition(b"\n")
        is_file = re.fullmatch(rb"[0-9a-f]+ blob \d+", header)
        return content[:-1] if is_file and len(content) - 1 <= limit else None

    async def settings_file(self, commit: str, path: str) -> bytes | None:
        """Remembered, since each step of each run asks. One that can't be read counts as too large."""
        if (commit, path) not in self._settings_files:
            await self.require(commit)
            content = await self.read(commit, path, LARGEST_SETTINGS)
            if content is None and (await git(self.path, "cat-file", "-e", f"{commit}:{path}")).ok:
                content = bytes(LARGEST_SETTINGS + 1)
            self._settings_files[commit, path] = content
        return self._settings_files[commit, path]

    def note_pruned(self) -> None:
        """Changes the stamp that `_notice_others` goes by, but not the time of the last update."""
        with suppress(FileNotFoundError):
            status = (note := self.path / _LAST_UPDATE).stat()
            os.utime(note, ns=(status.st_atime_ns, status.st_mtime_ns))

    async def _notice_others(self) -> None:
        """`threadsmith cleanup` fetches and prunes beside the service, whose memory is then out of date."""
        if (known := self._latest) and (stamp := self._stamp()) not in (None, self._latest_stamp):
            self._with_lfs.clear()
            if (refs := await self.refs()) != known.refs and self._latest is known:
                self._latest = RefListing(refs, known.default)
                self.has_moved.set()
            self._latest_stamp = stamp

    def _stamp(self) -> int | None:
        with suppress(OSError):
            return (self.path / _LAST_UPDATE).stat().st_ctime_ns
        return None

    @asynccontextmanager
    async def _turn_to_fetch(self) -> AsyncIterator[None]:
        async with self._turn, self.guard.wait_for(MirrorTurn.FETCH) if self._is_guarded else nullcontext():
            yield

    async def _note_loose_ends(self, ids: Iterable[str]) -> None:
        """Before a fetch, which may leave them on no ref."""
        try:
            await asyncio.to_thread(self.guard.add_loose_ends, ids)
        except OSError as error:
            raise RepositoryError(f"Can't write to {self.path}: {error.strerror}.") from None

    def _link_lfs(self, storage: Path) -> None:
        """Not the setting lfs.storage, which git-lfs would apply to a local repository too."""
        storage.mkdir(exist_ok=True)
        if not (link := self.path / "lfs").is_symlink():
            remove_tree(link)
            link.symlink_to(os.path.relpath(storage, self.path))

    async def _fetched_refs(self) -> Mapping[str, str]:
        """What the last update left here, known without asking git. Nothing if the mirror was deleted."""
        await self._notice_others()
        is_there = await asyncio.to_thread(_holds_refs, self.path)
        return self._latest.refs if self._latest and is_there else {}

    async def _has(self, commit: str) -> bool:
        return (await git(self.path, "cat-file", "-e", object_id(commit))).ok

    async def _update_or_recall(self) -> tuple[RefListing, Outage | None]:
        update = asyncio.ensure_future(self._update())
        try:
            await asyncio.wait([update], timeout=PATIENCE_SECONDS)
            # A large fetch is worth waiting for. An origin that doesn't answer isn't.
            if not (update.done() or self._is_fetching) and (recalled := await self._recall(SILENT)):
                return recalled
            return await update, None
        except RepositoryError as error:
            if recalled := await self._recall(str(error)):
                return recalled
            raise
        finally:
            update.cancel()

    async def _recall(self, cause: str) -> tuple[RefListing, Outage] | None:
        """None if there is nothing here, or only another repository's commits."""
        note = self.path / _LAST_UPDATE
        try:
            origin, _, default = (await asyncio.to_thread(note.read_text)).partition(" ")
            seen_at = note.stat().st_mtime
        except FileNotFoundError:
            if not await asyncio.to_thread(_holds_refs, self.path):
                return None
            origin, default, seen_at = self._origin, "", (self.path / "objects").stat().st_mtime
        if origin != self._origin or not (refs := await self.refs()):
            return None
        self._latest = self._latest or RefListing(refs, default or None)
        return self._latest, Outage(cause, seen_at)

    def _note_update(self, listing: RefListing) -> None:
        with suppress(OSError):
            ensure_files(self.path, {_LAST_UPDATE: f"{self._origin} {listing.default or ''}"})
            (self.path / _LAST_UPDATE).touch()
        self._latest_stamp = self._stamp()

    @property
    def _origin(self) -> str:
        return hashlib.sha256(self.remote.url.encode()).hexdigest()

    async def _update(self) -> RefListing:
        """Callers share an update that hasn't begun: one under way may have missed a push that they saw."""
        if not self._waiting:
            self._waiting = asyncio.create_task(self._update_in_turn())
            self._updates.add(self._waiting)
            self._waiting.add_done_callback(self._forget)
        return await asyncio.shield(self._waiting)

    def _forget(self, update: asyncio.Task[RefListing]) -> None:
        self._updates.discard(update)
        if not update.cancelled():
            update.exception()  # Its callers may all be gone, and asyncio would log it as unhandled.

    async def _update_in_turn(self) -> RefListing:
        async with self._turn_to_fetch():
            self._waiting = None
            earlier, self._latest = self._latest, await self._catch_up()
            await asyncio.to_thread(self._note_update, self._latest)
            if earlier != self._latest:
                self.has_moved.set()
            return self._latest

    async def _catch_up(self) -> RefListing:
        listing = await self.remote.list_refs()
        if not listing.refs:
            return listing
        if listing.refs == await self._fetched_refs():
            return listing
        await asyncio.to_thread(self._mend, like=next(iter(listing.refs.values())))
        if (before := await self.refs()) == listing.refs:
            return listing
        await self._note_loose_ends([*before.values(), *listing.refs.values()])
        self._is_fetching = True
        try:
            await self.remote.fetch_into(self.path)
        except RepositoryError:
            # Half a pack may be what has filled the disk.
            await asyncio.to_thread(self._remove_leftovers)
            raise
        finally:
            self._is_fetching = False
        return RefListing(await self.refs(), listing.default)

    def _mend(self, like: str) -> None:
        try:
            make_private(self.path.parent)
            is_new = not (self.path / "objects").exists()
            ensure_git_folder(self.path, like)
            if is_new and self._is_guarded:
                self.guard.set_loose_ends(())
        except OSError as error:
            raise RepositoryError(f"Can't write to {self.path}: {error.strerror}.") from None
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        """Only one fetch runs at a time, so any lock or partial pack is left from a kill."""
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):
            for leftover in self.path.glob(pattern):
                # The fetch names the cause, if this is in its way.
                with suppress(OSError):
                    leftover.unlink()

    def _choose(self, listing: RefListing, wanted: str | None) -> Base:
        heads = {
            ref.removeprefix(_HEADS): commit for ref, commit in listing.refs.items() if ref.startswith(_HEADS)
        }
        if not heads:
            raise RepositoryError(f"The repository of {self._name} is empty. Push a first commit to it.")
        usual = (listing.default, "main", "master", *(heads if len(heads) == 1 else ()))
        branch = wanted or self._branch or next((name for name in usual if name in heads), None)
        if not branch:
            raise RepositoryError(f"The repository has no default branch. Set projects.{self._name}.branch.")
        if branch not in heads:
            problem = (
                f"{self._name} has no branch {branch[:200]!r}; did you mean {closest(branch[:200], heads)!r}?"
            )
            advice = f" If it was renamed, change projects.{self._name}.branch." * (branch == self._branch)
            raise RepositoryError(self._secrets.redact(problem + advice))
        return Base(branch, heads[branch])


def _holds_refs(path: Path) -> bool:
    return (path / "packed-refs").exists() or any(each.is_file() for each in path.glob("refs/heads/**/*"))
