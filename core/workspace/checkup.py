"""For `doctor` and `init`: tries git, and a project's setup and services, beside a running service."""

import asyncio
import os
import re
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path

from core.config.loading import Config
from core.config.secrets import SHORTEST_SECRET
from core.environment.environments import Environments
from core.environment.plan import Plan, SetupDraft
from core.environment.prepared import ENVIRONMENTS_FOLDER, STAGE_PREFIX, PreparedStore, new_id
from core.errors import EnvironmentBroken, WorkspaceError
from core.git.command import git
from core.git.mirror import Base
from core.sandbox.launcher import unheard
from core.sandbox.layout import make_private, remove_tree
from core.sandbox.sandbox import Sandbox
from core.workspace.workspaces import GitToken, Workspaces
from storage.data_folder import make_data_folder

OLDEST_GIT = (2, 38)
"""The first with `merge-tree --write-tree`, by which pushes and sub-agents' changes are merged."""
UNPROBED_SECONDS = 1


async def git_problem() -> str | None:
    needed = f"Install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or newer."
    try:
        found = re.search(rb"(\d+)\.(\d+)", (await git(Path(os.devnull), "--version")).stdout)
    except WorkspaceError as error:
        return f"{error} {needed}"
    if not found:
        return f"Git doesn't say its version. {needed}"
    return (
        f"Git {found[0].decode()} is too old. {needed}"
        if tuple(map(int, found.groups())) < OLDEST_GIT
        else None
    )


def is_ours(data_dir: Path) -> bool:
    """What another user, such as root, left there, the service could neither use nor remove."""
    existing = next(place for place in (data_dir, *data_dir.parents) if os.access(place, os.F_OK))
    is_writable = existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)
    return is_writable and (existing != data_dir or existing.stat().st_uid == os.geteuid())


@asynccontextmanager
async def scratch_workspaces(
    config: Config,
    sandbox: Sandbox,
    git_token: GitToken,
    drafts: Mapping[str, SetupDraft | None] | None = None,
    beside: str | None = None,
) -> AsyncIterator[Workspaces]:
    """Shares the service's environments, which are locked. Mirrors and checkouts aren't, so it has its own.

    `beside` a project's environments, those are on the same disk, and cleanup removes what a kill leaves.
    """
    settings, earlier_tasks = config.settings, asyncio.all_tasks()
    data_dir = settings.server.data_dir
    shared = data_dir if is_ours(data_dir) else None

    async def accepted(name: str) -> SetupDraft | None:
        return (drafts or {}).get(name)

    with _scratch_folder(shared, beside) as folder:
        server = settings.server.model_copy(update={"data_dir": folder})
        workspaces = Workspaces(
            settings.model_copy(update={"server": server}),
            config.secrets,
            sandbox,
            hidden=[*config.files, data_dir],
            git_token=git_token,
            accepted=accepted,
            environments_in=shared,
        )
        try:
            yield workspaces
        finally:
            await workspaces.close()
            # A fetch outlives its caller, and would go on writing to the folder.
            for task in (left := asyncio.all_tasks() - earlier_tasks):
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)


@contextmanager
def _scratch_folder(data_dir: Path | None, project: str | None) -> Iterator[Path]:
    with ExitStack() as held:
        try:
            if data_dir and project:
                make_data_folder(data_dir)
                prepared_store, name = (
                    PreparedStore(data_dir / ENVIRONMENTS_FOLDER / project),
                    f"{STAGE_PREFIX}{new_id(time.time())}",
                )
                prepared_store.remove_unfinished()
                held.enter_context(closing(prepared_store.make(name)))
                folder = prepared_store.folder / name
            else:
                folder = Path(tempfile.mkdtemp(prefix="threadsmith-doctor-"))
        except OSError as error:
            raise WorkspaceError(f"Can't write to {error.filename}: {error.strerror}.") from None
        held.callback(remove_tree, folder)
        yield folder


async def install(environments: Environments, plan: Plan) -> None:
    """As the service would for a first thread. Raises EnvironmentBroken."""
    try:
        make_private(environments.prepared_store.folder.parent.parent)
    except OSError as error:
        raise EnvironmentBroken(f"Can't write to {error.filename}: {error.strerror}.") from None
    try:
        if plan.pinned_image:
            _, lease = await environments.installer.images.provide(plan.pinned_image, unheard)
            lease.close()
        if plan.setup:
            await environments.shared(plan, unheard)
    except asyncio.CancelledError:
        # They would go on for other threads, and here there are none.
        await environments.close()
        await environments.installer.images.close()
        raise


async def rehearse(workspaces: Workspaces, name: str, base: Base) -> list[str]:
    """Gives a checkout its environment and starts its services. Returns the problems."""
    async with workspaces.open(f"doctor-{name}", name, base, None) as workspace:
        plan = await workspace.plan()
        # Read-only, it skips the build, which the checks run anyway. A service may need it.
        problems = await workspace.provide(read_only=not plan.services)
        if not all(service.ready for service in plan.services):
            # Nothing waited for it, so one that can't start has not yet been seen to end.
            await asyncio.sleep(UNPROBED_SECONDS)
            problems += await workspace.provide()
    return [each for each in problems if not set(each.split("\n")) <= set(plan.remarks)]


def short_secrets(config: Config, name: str) -> str | None:
    names = config.settings.projects[name].setup_secrets
    if short := [each for each in names if 0 < len(config.secrets.get(each) or "") < SHORTEST_SECRET]:
        return (
            f"{', '.join(short)} has under {SHORTEST_SECRET} characters, too few to be removed from "
            "what setup writes. Use a longer secret, or move it to `env` if it is none."
        )
    return None
