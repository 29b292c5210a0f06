"""Runs a project's build on the files in hand."""

import asyncio
import re
from contextlib import suppress
from pathlib import PurePosixPath
from shlex import join

from core.config.secrets import Secrets
from core.environment import products
from core.environment.failures import failure_of
from core.environment.installer import Installer
from core.environment.plan import Plan
from core.errors import EnvironmentBroken, WorkspaceError
from core.git.sandboxed_git import exclude_pattern
from core.git.trees import ChangeStatus, entries
from core.git.worktree import Worktree
from core.sandbox import commands
from core.sandbox.commands import CommandResult
from core.sandbox.launcher import Job
from core.sandbox.processes import to_the_end
from core.sandbox.watching import Watch
from core.text import some_of

MOST_NAMED = 10
NOT_REBUILT = (
    "The project's setup reads {names}, so it ran again on the change, and failed for want of the network. "
    "Have the agent call its `setup` tool, which asks. To avoid that, move the building to `build`."
)
_NOT_DOWNLOADED = re.compile(
    r"No matching distribution|ENOTCACHED|ERR_PNPM_NO_OFFLINE|provided package locations"
    r"|[Nn]etwork (?:connectivity )?(?:is|was) disabled"
)


class NeedsInstall(EnvironmentBroken):
    """The thread's files take an install with the network, and nobody has allowed that."""


async def build(plan: Plan, worktree: Worktree, secrets: Secrets) -> CommandResult:
    seconds = worktree.launcher.project.setup_timeout.total_seconds()
    return await commands.execute(
        worktree.launcher, Job(plan.build, watch=Watch("Building the project")), seconds, secrets
    )


async def build_by_setup(
    plan: Plan, worktree: Worktree, installer: Installer, stale: list[str]
) -> CommandResult:
    """In a trial, for a written setup that read the `stale` files. What it built from the base goes first."""
    facts = await worktree.state.facts()
    built = products.built_among([tuple(path.split("/")) for path in facts.installed], facts.programs)
    removal = f"rm -rf -- {join('/'.join(parts[1:]) for parts in built)}\n" if built else ""
    result = await installer.run_in_place(plan, worktree.launcher, removal + plan.setup)
    if not result.ok and (result.barred or _NOT_DOWNLOADED.search(result.output)):
        line = NOT_REBUILT.format(names=some_of(stale, MOST_NAMED))
        raise NeedsInstall(line, details=f"\n{failure_of(result)}")
    return result


async def build_unseen(plan: Plan, worktree: Worktree, secrets: Secrets) -> CommandResult:
    """Nobody asked for this build, so it leaves the thread's change as it was."""
    await worktree.state.note(building_from=await worktree.snapshot())
    try:
        result = await build(plan, worktree, secrets)
        await worktree.state.note(is_built=True)
        return result
    finally:
        # Otherwise the next run does it.
        with suppress(WorkspaceError):
            await to_the_end(asyncio.create_task(tidy_after_build(worktree)))


async def tidy_after_build(worktree: Worktree) -> None:
    """A new folder stays, out of the change. A new file among tracked ones may belong in it, so it goes."""
    if not (before := (await worktree.state.facts()).building_from):
        return
    store = worktree.store
    if await store.has(before) and (changes := await store.changes(before, await worktree.snapshot())):
        listed = await entries(store.folders.store, before)
        tracked = {folder for entry in listed for folder in PurePosixPath(entry.path).parents}
        added = (PurePosixPath(each.path) for each in changes if each.status is ChangeStatus.ADDED)
        apart = [path.parts for path in added if path.parent not in tracked]
        await worktree.exclude(map(exclude_pattern, apart))
        if len(apart) < len(changes):
            await worktree.restore(before)
    await worktree.state.note(building_from=None)
