"""What the service does by itself: it removes what has served its time, and prepares projects ahead."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

import structlog

from bot.background import Daemon, for_each
from bot.chat.chat import Chat
from bot.services import Services, build_cleanup
from core.artifacts.errors import ArtifactError
from core.artifacts.service import Artifacts
from core.cleanup.report import NotRemoved, Swept
from core.config.live import Derived
from core.environment.environments import Environments
from core.errors import ThreadsmithError
from core.policy.policy import Confinement
from core.search import indexer
from storage.database import Topic

DISK_SECONDS = 30
DELETION_SECONDS = 15
FETCH_SECONDS = 300

logger = structlog.get_logger()


def housekeeping(services: Services, chat: Chat | None = None) -> list[Daemon]:
    scheduler, node, settings = services.scheduler, services.node, services.settings
    cleanup = Derived(
        settings, services.secrets, lambda new, _: build_cleanup(replace(services, settings=new), chat)
    )
    artifacts, disk = services.artifacts, services.workspaces.disk
    disk.free_up = lambda is_short: _report(cleanup.value.make_room(is_short))
    services.workspaces.shares.put_away_idle = lambda: _report(cleanup.value.checkouts.sweep(dry_run=False))
    seconds = artifacts.settings.sweep_every.total_seconds()
    own = scheduler.every(seconds, lambda: _report(cleanup.value.sweep_own(dry_run=False)))
    shared = scheduler.every(seconds, lambda: _report(cleanup.value.sweep_shared(dry_run=False)))
    deletions = scheduler.every(DELETION_SECONDS, partial(_delete_condemned, artifacts))
    artifacts.database.listen(Topic.ARTIFACTS, deletions.wake)
    indexing = scheduler.every(indexer.INDEX_SECONDS, partial(indexer.work, services.database))

    async def watch_disk() -> None:
        await disk.make_room(0)

    def projects() -> dict[Environments, Daemon]:
        prepared = {services.workspaces.environments(name): name for name in settings.projects}
        return {each: partial(_work_ahead, services, name, each) for each, name in prepared.items()}

    return [
        artifacts.move_links,
        own.run,
        scheduler.every(DISK_SECONDS, watch_disk).run,
        partial(node.alone, "cleanup", shared.run),
        partial(node.alone, "indexing", indexing.run),
        partial(node.alone, "deletions", deletions.run),
        partial(for_each, settings, projects),
    ]


async def _work_ahead(services: Services, project: str, environments: Environments) -> None:
    """One unreachable repository must not take the others, or waiting approvals, down with it."""
    try:
        await services.workspaces.fetch(project)
    except ThreadsmithError as error:
        logger.warning(str(error))
    # With no sandbox, an install runs on the host, and so waits for a person to approve a command.
    if services.governance.confinement is not Confinement.MISSING:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(services.scheduler.every(FETCH_SECONDS, environments.fetch_ahead).run())
            tasks.create_task(environments.keep_warm())


async def _delete_condemned(artifacts: Artifacts) -> None:
    """A failed upload, and the file behind a revoked URL, don't wait for the next sweep."""
    try:
        await artifacts.delete_condemned()
    except ArtifactError as error:
        logger.warning("Deleting an artifact will be tried again", cause=str(error))


async def _report(sweep: AsyncIterator[Swept]) -> None:
    async for swept in sweep:
        if isinstance(swept, NotRemoved):
            logger.warning(f"Could not remove {swept.what}: {swept.cause}")
        else:
            logger.info(f"Removed {swept}")
