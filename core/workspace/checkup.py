"""For `doctor`: tries git, and a project's setup and services, without touching the service's data."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from core.config.loading import Config
from core.config.projects import Project
from core.config.secrets import SHORTEST_SECRET
from core.errors import EnvironmentBroken, WorkspaceError
from core.git.command import git
from core.git.remote import Mint
from core.sandbox.layout import remove_tree
from core.sandbox.sandbox import Sandbox
from core.workspace.workspaces import Workspaces

OLDEST_GIT = (2, 32)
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


@asynccontextmanager
async def scratch_workspaces(
    config: Config, sandbox: Sandbox, mints: Mapping[str, Mint]
) -> AsyncIterator[Workspaces]:
    """In a folder of their own, because a running service may be at work in the data folder."""
    settings = config.settings
    folder = Path(await asyncio.to_thread(tempfile.mkdtemp, prefix="threadsmith-doctor-"))
    apart = settings.model_copy(update={"server": settings.server.model_copy(update={"data_dir": folder})})
    try:
        yield Workspaces(
            apart, config.secrets, sandbox, hidden=[*config.files, settings.server.data_dir], mints=mints
        )
    finally:
        await asyncio.to_thread(remove_tree, folder)


async def rehearse(workspaces: Workspaces, name: str, project: Project) -> str:
    """Says what works. Raises EnvironmentBroken with all that doesn't."""
    async with workspaces.open(f"doctor-{name}", name, await workspaces.fetch(name), None) as workspace:
        plan, problems = await workspace.plan(), await workspace.provide()
        if not all(service.ready for service in plan.services):
            # Nothing waited for it, so one that can't start has not yet been seen to end.
            await asyncio.sleep(UNPROBED_SECONDS)
            problems += await workspace.provide()
    if problems:
        raise EnvironmentBroken("\n".join(problems))
    done = ["setup works"] if plan.setup else []
    done += [f"{each.name} {'is ready' if each.ready else 'was started'}" for each in plan.services]
    return "; ".join(done)


def short_secrets(config: Config, name: str) -> str | None:
    names = config.settings.projects[name].setup_secrets
    if short := [each for each in names if 0 < len(config.secrets.get(each) or "") < SHORTEST_SECRET]:
        return (
            f"{', '.join(short)} has under {SHORTEST_SECRET} characters, too few to be removed from "
            "what setup writes. Use a longer secret, or move it to `env` if it is none."
        )
    return None
