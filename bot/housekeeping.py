"""What the service removes by itself, and how often."""

from collections.abc import AsyncIterator, Callable
from functools import partial

import structlog

from bot.background import Daemon, Scheduler
from bot.node import Node
from core.artifacts.errors import ArtifactError
from core.artifacts.service import Artifacts
from core.cleanup.cleanup import Cleanup
from core.cleanup.report import Left, Swept
from storage.database import Topic

DISK_SECONDS = 30
DELETION_SECONDS = 15

logger = structlog.get_logger()


def housekeeping(scheduler: Scheduler, cleanup: Cleanup, node: Node) -> list[Daemon]:
    artifacts, disk = cleanup.artifacts, cleanup.checkouts.workspaces.disk
    disk.free_up = partial(_make_room, cleanup)
    seconds = artifacts.settings.sweep_every.total_seconds()
    own = scheduler.every(seconds, lambda: _report(cleanup.sweep_own(dry_run=False)))
    shared = scheduler.every(seconds, lambda: _report(cleanup.sweep_shared(dry_run=False)))
    deletions = scheduler.every(DELETION_SECONDS, partial(_delete_condemned, artifacts))
    artifacts.database.listen(Topic.ARTIFACTS, deletions.wake)

    async def watch_disk() -> None:
        await disk.make_room(0)

    return [
        own.run,
        scheduler.every(DISK_SECONDS, watch_disk).run,
        partial(node.alone, "cleanup", shared.run),
        partial(node.alone, "deletions", deletions.run),
    ]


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
        if isinstance(swept, Left):
            logger.warning(f"Could not remove {swept.what}: {swept.cause}")
        else:
            logger.info(f"Removed {swept}")
