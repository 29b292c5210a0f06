"""Decides whether a restored copy is the service or a rehearsal, and takes from a rehearsal every way out."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import replace

import structlog

from bot.cli.local.original import may_be_running, sign_of_life
from core.backup.archive import OriginalService
from core.backup.moving import require_settled
from core.config.loading import Config
from core.config.projects import Project, Rule, RuleAction
from core.policy.policy import ACCEPT_TESTS
from core.tools.registry import EFFECTS
from storage.automation import schedules
from storage.database import Database, DatabaseError, Transaction
from storage.engine.inspection import exists
from storage.upkeep import restores
from storage.upkeep.restores import CopyRole

LIMITS = (
    "It has no Slack, bucket, webhooks, forges, MCP servers or plugins, pushes nothing, and its schedules "
    "are paused. If the old service is gone for good, start this one once with `serve --take-over`."
)
_NO_PUSH = Rule(action=RuleAction.DENY, tool="pull_request")

logger = structlog.get_logger()


async def as_rehearsal(config: Config, *, take_over: bool = False) -> Config | None:
    """For `serve`: the config to run with, unless this is the service itself. The first start decides."""
    async with _opened(config) as database:
        if not (database and (copy := await database.read(restores.copy))):
            return None
        role = CopyRole(copy.role)
        if take_over:
            await database.write(lambda tx: restores.mark_copy(tx, CopyRole.SERVICE, copy.original))
            role = CopyRole.SERVICE
        elif role is CopyRole.UNDECIDED:
            if sign := await sign_of_life(config, OriginalService.model_validate(copy.original)):
                logger.warning(f"The service that was backed up seems to be running: {sign}")
            role = await database.write(
                lambda tx: _decide(tx, CopyRole.REHEARSAL if sign else CopyRole.SERVICE)
            )
        if role is CopyRole.REHEARSAL:
            logger.warning(f"This is a rehearsal of a restore. {LIMITS}")
            return _cut_off(config, await database.read(_schedule_names))
    return None


async def confined(config: Config) -> Config:
    """For other commands that delete. They decide nothing for later ones."""
    async with _opened(config) as database:
        if not database:
            return config
        if (copy := await database.read(restores.copy)) and copy.role != CopyRole.SERVICE:
            original = OriginalService.model_validate(copy.original)
            if copy.role == CopyRole.REHEARSAL or await may_be_running(config, original):
                config = _cut_off(config, ())
        await require_settled(config, database)
    return config


def pause_for_rehearsal(tx: Transaction) -> None:
    for stored in restores.live_schedules(tx):
        schedules.update(tx, stored.id, paused="this copy began as a rehearsal of a restore", due_at=None)


def _decide(tx: Transaction, role: CopyRole) -> CopyRole:
    if restores.change_role(tx, CopyRole.UNDECIDED, role) and role is CopyRole.REHEARSAL:
        pause_for_rehearsal(tx)
    return CopyRole(copy.role) if (copy := restores.copy(tx)) else role


def _schedule_names(tx: Transaction) -> set[str | None]:
    return {each.name for each in schedules.configured(tx)}


def _cut_off(config: Config, known_schedules: Collection[str | None]) -> Config:
    """What isn't configured can't be reached by mistake, now or by a later feature."""
    settings = config.settings
    changes = {
        "server": settings.server.model_copy(update={"public_url": None}),
        "artifacts": settings.artifacts.model_copy(update={"bucket": None}),
        "projects": {name: _read_only(project) for name, project in settings.projects.items()},
        # One that is new in the config would begin unpaused.
        "schedules": {
            name: each.model_copy(update={"allow": ()})
            for name, each in settings.schedules.items()
            if name in known_schedules
        },
        "webhooks": (),
        "mcp": {},
        "plugins": {},
    }
    return replace(config, settings=settings.model_copy(update=changes))


def _read_only(project: Project) -> Project:
    rules = (rule for rule in project.rules if rule.tool in (None, ACCEPT_TESTS.tool, *EFFECTS))
    return project.model_copy(update={"forge": None, "rules": (_NO_PUSH, *rules)})


@asynccontextmanager
async def _opened(config: Config) -> AsyncIterator[Database | None]:
    """None for an SQLite file that isn't there yet."""
    database = Database(config.database_url)
    try:
        yield database if database.is_shared or await exists(config.database_url) else None
    except DatabaseError as error:
        raise database.failure("open", error) from None
    finally:
        await database.close()
