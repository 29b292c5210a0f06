"""All mirrors and all sessions' folders, under the data folder."""

import asyncio
import os
import pwd
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from secrets import token_hex

from core.config.credential_files import credential_files
from core.config.projects import Project
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.environment.copies import Copier
from core.environment.environment import Environment, Trial, WorkspaceCallbacks
from core.environment.environments import Environments
from core.environment.image_puller import ImagePuller
from core.environment.images import IMAGES, Images
from core.environment.installer import Installer
from core.environment.machine import Machine
from core.environment.plan import DraftOnTrial, Planner, SetupDraft
from core.environment.prepared import CACHES, ENVIRONMENTS_FOLDER, PreparedStore
from core.environment.registries import Registries
from core.errors import WorkspaceError
from core.git.change import Change
from core.git.checkout_state import CheckoutState
from core.git.command import object_id
from core.git.mirror import Base, Mirror
from core.git.origin import Origin
from core.git.remote import Mint
from core.git.snapshots import Store
from core.git.spare_checkout import NoRoom, SpareCheckout
from core.git.trees import checkout_size
from core.git.worktree import PLENTY_OF_ROOM, Worktree
from core.sandbox.background import Background
from core.sandbox.launcher import Host, Launcher
from core.sandbox.layout import RUN_PREFIX, Layout, remove_tree
from core.sandbox.mounts import Hidden
from core.sandbox.processes import to_the_end
from core.sandbox.proxy.gate import Resolver, system_resolver
from core.sandbox.sandbox import Sandbox
from core.sandbox.shares.shares import Share, Shares
from core.workspace.workspace import Workspace


async def _no_draft(_: str) -> None:
    return None


class Workspaces:
    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        sandbox: Sandbox,
        hidden: Sequence[Path] = (),
        resolve: Resolver = system_resolver,
        mints: Mapping[str, Mint] | None = None,
        accepted: Callable[[str], Awaitable[SetupDraft | None]] = _no_draft,
        environments_in: Path | None = None,
        images_in: Path | None = None,
    ) -> None:
        """`accepted` gives a project's accepted draft.

        `environments_in` is another data folder, and `images_in` one for just the images.
        """
        self._settings = settings
        self._secrets = secrets
        self._data_dir = settings.server.data_dir.resolve()
        self.shares = Shares(self._data_dir, settings.limits)
        self.disk = self.shares.disk
        hidden = [*hidden, *credential_files(secrets)]
        self.host = self._host = Host(sandbox, _hidden(settings, hidden), self.shares, resolve)
        self._open_runs: set[Path] = set()
        self._removals: set[asyncio.Future[None]] = set()
        self._mirrors = {
            name: Mirror(
                name, project, secrets, self._data_dir / "mirrors" / f"{name}.git", (mints or {}).get(name)
            )
            for name, project in settings.projects.items()
        }
        self._spares = {name: SpareCheckout(self._data_dir / "spares" / name) for name in settings.projects}
        self._copier, machine, registries = Copier(self.host), Machine(), Registries()
        self._environments: dict[str, Environments] = {}
        kept_in = (environments_in or self._data_dir).resolve()
        images_in = (images_in or kept_in).resolve()
        for name, project in settings.projects.items():
            mirror, prepared_store, cache = (
                self._mirrors[name],
                PreparedStore(kept_in / ENVIRONMENTS_FOLDER / name),
                kept_in / CACHES / name,
            )
            puller = ImagePuller(project, secrets, self.host, settings.limits.environments_size)
            images = Images(PreparedStore(images_in / IMAGES / name), puller, mirror.has_moved.set)
            self._environments[name] = Environments(
                Planner(
                    project, mirror, machine, partial(accepted, name), images, is_confined=sandbox.confined
                ),
                Installer(
                    project,
                    secrets,
                    self.host,
                    mirror,
                    prepared_store,
                    cache,
                    registries,
                    self._copier,
                    images,
                ),
            )

    def environments(self, project: str) -> Environments:
        self._mirror(project)
        return self._environments[project]

    async def close(self) -> None:
        await self.shares.close()
        for environments in self._environments.values():
            await environments.close()
            await environments.installer.images.close()
        await self._copier.close()
        for spare in self._spares.values():
            await spare.close()
        for mirror in list(self._mirrors.values()):
            await mirror.close()
        await asyncio.gather(*self._removals, return_exceptions=True)

    async def fetch(self, project: str, branch: str | None = None) -> Base:
        return await self._mirror(project).fetch(branch)

    def mirror(self, project: str) -> Mirror:
        return self._mirror(project)

    async def check_reachable(self, project: str) -> Base:
        return await self._mirror(project).peek()

    async def instructions(self, project: str, commit: str) -> str:
        return await self._mirror(project).instructions(commit)

    @asynccontextmanager
    async def open(
        self,
        session_id: str,
        project: str,
        base: Base,
        snapshot: Change | None,
        callbacks: WorkspaceCallbacks | None = None,
        parent_id: str | None = None,
    ) -> AsyncIterator[Workspace]:
        store = Store(self._folders(session_id), self._mirror(project))
        with self.shares.join(store.folders.root, self._folders(parent_id or session_id).root) as share:
            share.disk.usual_size = partial(self._usual_size, project, base)
            async with self._open(session_id, store, share, project, base, snapshot, callbacks) as workspace:
                yield workspace
        # Only now, so that it takes no processor from the run.
        self._spares[project].restock(partial(self._check_out, project))

    async def _usual_size(self, project: str, base: Base) -> int:
        prepared = await asyncio.to_thread(self._environments[project].installer.prepared_store.all)
        size = max((each.record.size for each in prepared), default=0)
        with suppress(WorkspaceError):
            size += await checkout_size(self._mirror(project).path, base.commit)
        return size

    async def discard_spares(self) -> None:
        for spare in self._spares.values():
            await spare.discard()

    async def _check_out(self, project: str, folders: Layout, base: Base) -> None:
        # Nothing is put away for its sake, and the next thread's trial must fit too.
        if not self.disk.has_room(3 * await checkout_size(self._mirror(project).path, base.commit)):
            raise NoRoom
        store = Store(folders, self._mirror(project))
        with self.shares.join(folders.root) as share:
            async with self._open("", store, share, project, base, None) as workspace:
                await workspace.ready()

    @asynccontextmanager
    async def open_trial(
        self,
        session_id: str,
        project: str,
        base: Base,
        tree: str,
        callbacks: WorkspaceCallbacks | None = None,
        draft: SetupDraft | None = None,
        planned_for: str | None = None,
    ) -> AsyncIterator[Workspace]:
        """A throwaway checkout of exactly `tree`, a snapshot or a commit, out of the agent's reach.

        Of `callbacks` it only shows progress. A `draft` is installed with any public host in reach.
        Its dependencies are those of `planned_for`, if that is another snapshot.
        """
        session = Store(self._folders(session_id), self._mirror(project))
        # Named like a run's folder, so that the next run removes it if a kill leaves it behind.
        root = session.folders.root / f"{RUN_PREFIX}{token_hex(4)}"
        store, trial = (
            Store(Layout(root), session.mirror),
            Trial(
                tree,
                planned_for or tree,
                CheckoutState(session.folders.state),
                draft and DraftOnTrial.of(draft),
            ),
        )
        showing = callbacks and WorkspaceCallbacks(callbacks.run_id, show_progress=callbacks.show_progress)
        files = Change.none_on(base).but(tree=tree)
        self._open_runs.add(root)
        with self.shares.join(root, part_of=session.folders.root) as share:
            try:
                await session.mirror.require(base.commit)
                await to_the_end(asyncio.create_task(_stock(store, session, {tree, trial.planned_for})))
                async with self._open(
                    session_id, store, share, project, base, files, showing, trial
                ) as opened:
                    yield opened
            finally:
                await self._remove_trial(root, share)

    async def _remove_trial(self, root: Path, share: Share) -> None:
        """A verdict needn't wait for it, unless the next trial may need the room."""
        removal = asyncio.get_running_loop().run_in_executor(None, remove_tree, root)
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)
        removal.add_done_callback(lambda _: self._open_runs.discard(root))
        if share.disk.is_over or not self.disk.has_room(PLENTY_OF_ROOM):
            await asyncio.wait([removal])

    @asynccontextmanager
    async def _open(
        self,
        session_id: str,
        store: Store,
        share: Share,
        project: str,
        base: Base,
        snapshot: Change | None,
        callbacks: WorkspaceCallbacks | None = None,
        trial: Trial | None = None,
    ) -> AsyncIterator[Workspace]:
        run_folder, served = (
            store.folders.root / f"{RUN_PREFIX}{token_hex(4)}",
            callbacks or WorkspaceCallbacks(),
        )
        launcher = Launcher(
            self._host,
            self._settings.projects[project],
            store.folders,
            run_folder,
            share,
            served.permit,
            show_progress=served.show_progress,
            for_checks=trial is not None,
            origin=None if trial else Origin(store.mirror, is_confined=self._host.sandbox.confined),
        )

        def environment_of(worktree: Worktree, background: Background) -> Environment:
            environments = self._environments[project]
            return Environment(environments, worktree, background, self._secrets, session_id, served, trial)

        self._open_runs.add(run_folder)
        spare = self._spares[project]
        workspace = Workspace(
            launcher, store, base, snapshot, self._secrets, self._open_runs, environment_of, spare
        )
        try:
            yield workspace
        finally:
            self._open_runs.discard(run_folder)
            await to_the_end(asyncio.create_task(workspace.close()))

    async def diff(self, session_id: str, project: str, old: str, new: str, limit: int) -> str:
        """At most `limit` characters, redacted, with the cut marked."""
        store = self.store(session_id, project)
        await asyncio.to_thread(store.create, like=object_id(new))
        return await store.whole_diff(old, new, limit, self._secrets)

    def store(self, session_id: str, project: str) -> Store:
        """Also of a project that has left the config, whose mirror is still there to be read."""
        path = self._data_dir / "mirrors" / f"{project}.git"
        mirror = self._mirrors.get(project) or Mirror(
            project, Project(repo=path.as_uri()), self._secrets, path
        )
        return Store(self._folders(session_id), mirror)

    async def hand_down_approvals(self, source_id: str, session_id: str) -> None:
        """A sub-agent or a fork may install what its source was allowed to."""
        source, own = (CheckoutState(self._folders(each).state) for each in (source_id, session_id))
        if approved := (await source.facts()).approved:
            await own.note(approved=approved)

    def inputs_dir(self, session_id: str) -> Path:
        folders = self._folders(session_id)
        folders.create()
        return folders.inputs

    def _mirror(self, project: str) -> Mirror:
        if project not in self._mirrors:
            raise WorkspaceError(f"There is no project called {project!r} in the config.")
        return self._mirrors[project]

    def _folders(self, session_id: str) -> Layout:
        if not re.fullmatch(r"\w[\w.-]{0,127}", session_id):
            raise WorkspaceError(f"{session_id[:80]!r} is not a session id.")
        return Layout(self._data_dir / "sessions" / session_id)


async def _stock(trial: Store, session: Store, trees: set[str]) -> None:
    for store in (session, trial):
        await asyncio.to_thread(store.create, like=object_id(min(trees)))
    for tree in trees:
        await session.copy_to(trial, tree)


def _hidden(settings: Settings, files: Sequence[Path]) -> Hidden:
    paths = {settings.server.data_dir, *files}
    paths |= {path for project in settings.projects.values() for path in project.commits.key_paths}
    if settings.database_url.startswith("sqlite:///"):
        database = Path(settings.database_url.removeprefix("sqlite:///").partition("?")[0]).resolve()
        paths |= {Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")}
    homes = {Path.home()}
    with suppress(KeyError):
        homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir))
    return Hidden(frozenset(paths), frozenset(homes))
