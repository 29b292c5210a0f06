"""What the service does by itself: it removes what has served its time, and prepares projects ahead."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

import structlog

from bot.background import Daemon
from bot.chat.chat import Chat
from bot.services import Services, build_cleanup
from core.artifacts.errors import ArtifactError
from core.artifacts.service import Artifacts
from core.cleanup.cleanup import Cleanup
from core.cleanup.report import NotRemoved, Swept
from core.errors import ThreadsmithError
from core.policy.policy import Confinement
from core.search import indexer
from storage.database import Topic

DISK_SECONDS = 30
DELETION_SECONDS = 15
FETCH_SECONDS = 300

logger = structlog.get_logger()


def housekeeping(services: Services, chat: Chat | None = None) -> list[Daemon]:
    scheduler, node, cleanup = services.scheduler, services.node, build_cleanup(services, chat)
    artifacts, disk = services.artifacts, services.workspaces.disk
    disk.free_up = partial(_make_room, cleanup)
    services.workspaces.shares.put_away_idle = lambda: _report(cleanup.checkouts.sweep(dry_run=False))
    seconds = artifacts.settings.sweep_every.total_seconds()
    own = scheduler.every(seconds, lambda: _report(cleanup.sweep_own(dry_run=False)))
    shared = scheduler.every(seconds, lambda: _report(cleanup.sweep_shared(dry_run=False)))
    deletions = scheduler.every(DELETION_SECONDS, partial(_delete_condemned, artifacts))
    artifacts.database.listen(Topic.ARTIFACTS, deletions.wake)
    indexing = scheduler.every(indexer.INDEX_SECONDS, partial(indexer.work, services.database))

    async def watch_disk() -> None:
        await disk.make_room(0)

    return [
        artifacts.move_links,
        own.run,
        scheduler.every(DISK_SECONDS, watch_disk).run,
        partial(node.alone, "cleanup", shared.run),
        partial(node.alone, "indexing", indexing.run),
        partial(node.alone, "deletions", deletions.run),
        *(partial(_work_ahead, services, project) for project in services.settings.projects),
    ]


async def _work_ahead(services: Services, project: str) -> None:
    """One unreachable repository must not take the others, or waiting approvals, down with it."""
    try:
        await services.workspaces.fetch(project)
    except ThreadsmithError as error:
        logger.warning(str(error))
    # With no sandbox, an install runs on the host, and so waits for a person to approve a command.
    if services.governance.confinement is not Confinement.MISSING:
        environments = services.workspaces.environments(project)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(services.scheduler.every(FETCH_SECONDS, environments.fetch_ahead).run())
            tasks.create_task(environments.keep_warm())


async def _make_room(cleanup: Cleanup, is_short: Callable[[], bool]) -> None:
    await _report(cleanup.make_room(is_short))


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
