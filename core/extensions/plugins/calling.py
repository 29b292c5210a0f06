"""Runs a plugin's function so that, whatever it does, the caller gets an answer in time."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

import structlog

from core.errors import ThreadsmithError
from core.extensions import api

T = TypeVar("T")

logger = structlog.get_logger()


class Failed(ThreadsmithError):
    """The plugin broke, as opposed to refusing."""


async def call(plugin: str, limit: timedelta, work: Callable[[], Awaitable[T]], expected: type[T]) -> T:
    """Raises only `Failed`, or the plugin's own `Refusal`."""
    # A task of its own, so that one which ignores its cancellation holds nobody up.
    task = asyncio.create_task(_contained(plugin, work))
    try:
        await asyncio.wait([task], timeout=limit.total_seconds())
    finally:
        is_late = task.cancel()
    if is_late:
        raise _failed(plugin, f"didn't answer in {limit.total_seconds():g} s")
    if task.cancelled():
        raise _failed(plugin, "was cancelled")
    if isinstance(outcome := task.result(), api.Refusal | Failed):
        raise outcome
    if not isinstance(outcome, expected):
        raise _failed(plugin, f"returned {type(outcome).__name__} instead of {expected.__name__}")
    return outcome


async def _contained(plugin: str, work: Callable[[], Awaitable[object]]) -> object:
    try:
        return await work()
    except api.Refusal as refusal:
        return refusal
    # SystemExit in a task would end the service.
    except (Exception, SystemExit) as error:
        logger.error(f"The plugin {plugin} failed", exc_info=error)
        return Failed(f"The plugin {plugin} failed with {type(error).__name__}. The service's log has more.")


def _failed(plugin: str, what: str) -> Failed:
    logger.warning(text := f"The plugin {plugin} {what}.")
    return Failed(text)
