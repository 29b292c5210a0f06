"""The first signal drains, and a second stops at once."""

import asyncio
import signal

import structlog

from bot.node import Node
from core.agent.workers import Workers
from core.config.settings import Settings

logger = structlog.get_logger()


class Shutdown:
    def __init__(self) -> None:
        self._signals, self.has_begun = asyncio.Semaphore(0), False
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.begin)

    def begin(self) -> None:
        self.has_begun = True
        self._signals.release()

    async def drained(self, workers: Workers, node: Node, settings: Settings) -> None:
        """The rest of the service goes on meanwhile, so messages are stored and results are posted."""
        await self._signals.acquire()
        logger.info("Stopping. Unfinished runs go on at the next start, or on another node.")
        seconds, calls = settings.server.drain.total_seconds(), workers.drain()
        if not calls:
            return
        logger.info(
            f"Running calls get {seconds:g} seconds to finish. Another signal stops at once.", calls=calls
        )
        async with asyncio.TaskGroup() as tasks:
            retiring = tasks.create_task(node.retire())
            endings = [tasks.create_task(workers.finished()), tasks.create_task(self._signals.acquire())]
            await asyncio.wait(endings, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            for task in (retiring, *endings):
                task.cancel()
        if workers.calls:
            logger.warning("Calls are cut off, and their outcome is unknown.", calls=workers.calls)
