"""Chores that go by the clock. APScheduler only wakes us: what is due is in our own tables."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC
from functools import partial
from typing import TYPE_CHECKING

import structlog

from bot.node import Node
from bot.pump import Pump
from core.cleanup.cleanup import Cleanup
from core.cleanup.report import Left, Swept
from core.schedules.firing import Firings

if TYPE_CHECKING:
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

TICK_SECONDS = 2
DISK_SECONDS = 30

logger = structlog.get_logger()


async def keep_time(firings: Firings, cleanup: Cleanup, node: Node) -> None:
    """Every node ticks: a compare-and-swap gives each due time to one of them."""
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    async def clean() -> None:
        await _report(cleanup.sweep_own(dry_run=False))

    async def clean_for_all() -> None:
        await _report(cleanup.sweep_shared(dry_run=False))

    async def watch_disk() -> None:
        await cleanup.checkouts.workspaces.disk.make_room(0)

    cleanup_seconds = cleanup.artifacts.settings.sweep_every.total_seconds()
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    scheduler.start()
    try:
        async with asyncio.TaskGroup() as tasks:
            for chore, seconds in (
                (firings.tick, TICK_SECONDS),
                (clean, cleanup_seconds),
                (watch_disk, DISK_SECONDS),
            ):
                tasks.create_task(_every(scheduler, seconds, chore))
            shared = partial(_every, scheduler, cleanup_seconds, clean_for_all)
            tasks.create_task(node.alone("cleanup", shared))
    finally:
        scheduler.shutdown(wait=False)


async def make_room(cleanup: Cleanup, is_short: Callable[[], bool]) -> None:
    await _report(cleanup.make_room(is_short))


async def _report(sweep: AsyncIterator[Swept]) -> None:
    async for swept in sweep:
        if isinstance(swept, Left):
            logger.warning(f"Could not remove {swept.what}: {swept.cause}")
        else:
            logger.info(f"Removed {swept}")


async def _every(scheduler: "AsyncIOScheduler", seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    """The chore runs in a task of ours, so that it never overlaps itself and ends with the service."""
    pump = Pump(chore, every=None)

    async def wake() -> None:
        pump.wake()

    job = scheduler.add_job(wake, "interval", seconds=seconds)
    try:
        await pump.run()
    finally:
        job.remove()
