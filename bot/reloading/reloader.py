"""Takes up a new config on SIGHUP, or refuses it whole. `core/config/live.py` says how parts follow it."""

import asyncio
import hashlib
import json
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from bot.background import Daemon
from bot.chat.chat import Chat
from bot.chat.platform import PlatformUnavailable
from bot.config import fixed_variables
from bot.reloading.hangups import Hangups
from bot.reloading.source import ConfigSource
from bot.requirements import require_model, require_projects, require_tools_after_reload
from bot.services import Services
from bot.shutdown import Shutdown
from core.cluster.reloads import disagreement, listing, trouble_with
from core.config.changes import changes, fingerprints, reloadable_part, require_secrets
from core.config.live import LiveConfig
from core.config.loading import Config
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import ConfigError
from core.screen.masking import mask_json
from storage.database import Transaction
from storage.ids import new_id
from storage.upkeep import reloads
from storage.upkeep.reloads import Reload

CHECK_SECONDS = 60
LOOKS_PER_LEASE = 3
LEASES_TO_AGREE = 4
"""Nodes reload one after another, so admins get a message only about a difference that lasts."""
REHEARSAL = "This is a rehearsal of a restore, which takes up a new config only at its start."

logger = structlog.get_logger()


class Reloader:
    def __init__(
        self,
        config: Config,
        live: LiveConfig,
        services: Services,
        chat: Chat,
        adopt: Callable[[Transaction, Settings], None],
        afterwards: Callable[[], Awaitable[None]],
    ) -> None:
        """`adopt` stores what a config keeps in the database, and may refuse it."""
        self._config, self._live, self._services, self._chat = config, live, services, chat
        self._adopt, self._afterwards = adopt, afterwards
        forges = (project.forge for project in config.settings.projects.values())
        self._listened_to = {forge.kind for forge in forges if forge and forge.listen}
        self._node_id = services.jobs.node_id or ""
        self._difference: str | None = None
        self._tell_at: float | None = None

    async def begin(self) -> None:
        await self._services.database.write(lambda tx: reloads.supersede(tx, self._node_id))
        await self._show_other_nodes()

    @property
    def daemons(self) -> list[Daemon]:
        if not self._node_id:
            return []
        seconds = self._live.settings.database.lease.total_seconds() / LOOKS_PER_LEASE
        return [self._services.scheduler.every(seconds, self._compare_nodes).run]

    async def answer(self, hangups: Hangups, source: ConfigSource | None, shutdown: Shutdown) -> None:
        """One reload at a time. With no `source`, as in a rehearsal, each is refused."""
        while True:
            await hangups.next()
            if shutdown.has_begun:
                logger.info("The config is not reloaded, because the service is stopping")
            elif await _is_from_terminal(hangups):
                logger.info("The terminal has closed")
                shutdown.begin()
            else:
                try:
                    await self._reload(source)
                except Exception:
                    logger.exception("A reload could not be finished. Send the signal again.")

    async def _reload(self, source: ConfigSource | None) -> None:
        read: Config | None = None
        try:
            if not source:
                raise ConfigError(REHEARSAL)
            reload = await self._take_up(read := await source.read())
        except Exception as error:
            known = [*self._live.secrets.values, *(read.secrets.values if read else ())]
            await self._refuse(await asyncio.to_thread(source.explain, error, known) if source else REHEARSAL)
            return
        await self._afterwards()
        await self._show_other_nodes()
        if trouble := trouble_with(reload):
            logger.warning(trouble)
        changed = listing([change["key"] for change in reload.changes])
        logger.info("Reloaded the config", changed=changed or "nothing")
        # The lists may name a new group.
        for platform in self._chat.platforms:
            with suppress(PlatformUnavailable):
                await platform.directory.refresh_groups()

    async def _take_up(self, read: Config) -> Reload:
        old, fixed = self._config, fixed_variables(self._config.secrets, read.secrets)
        new, held_back = reloadable_part(old, read, self._listened_to, fixed)
        settings, secrets = new.settings, new.secrets
        require_projects(settings)
        require_model(settings)
        require_secrets(old, new)
        require_tools_after_reload(read, old.settings, self._services.effects)
        put_in_force = await asyncio.to_thread(self._live.prepare, settings, secrets)
        async with asyncio.timeout(CHECK_SECONDS):
            for check in self._live.checks:
                await check(settings, secrets)
        rotated = [{"key": name, "change": "variable"} for name in old.secrets.differing(secrets)]
        found = _redacted([*changes(old.settings, settings), *rotated], old.secrets, secrets)
        reload = self._record(found, held_back, None)

        def store(tx: Transaction) -> None:
            self._adopt(tx, settings)
            # Those who are admins from now on.
            self._store(tx, reload, Chat(settings, *self._chat.platforms, identities=self._chat.identities))

        await self._services.database.write(store)
        put_in_force()
        return reload

    async def _refuse(self, problem: str) -> None:
        reload = self._record([], [], problem)
        logger.error(trouble_with(reload))
        await self._services.database.write(partial(self._store, reload=reload, chat=self._chat))

    def _record(self, found: list[dict[str, Any]], held_back: list[str], problem: str | None) -> Reload:
        return Reload(new_id("reload"), 0, self._node_id, socket.gethostname(), found, held_back, problem)

    def _store(self, tx: Transaction, reload: Reload, chat: Chat) -> None:
        reloads.add(tx, replace(reload, at=tx.now))
        reloads.delete_before(tx, tx.now - chat.settings.limits.session_retention.total_seconds())
        if trouble := trouble_with(reload):
            chat.tell_admins(tx, reload.id, trouble)

    async def _show_other_nodes(self) -> None:
        await self._services.node.show_config(fingerprints(self._live.settings, self._live.secrets))

    async def _compare_nodes(self) -> None:
        database, now = self._services.database, time.monotonic()
        if (difference := await database.read(disagreement)) != self._difference:
            if difference:
                logger.warning(difference)
            else:
                logger.info("The nodes' configs agree again")
            patience = LEASES_TO_AGREE * self._live.settings.database.lease.total_seconds()
            self._difference, self._tell_at = difference, now + patience
        if difference and self._tell_at and self._tell_at <= now:
            # Each node says it, and the same key makes that one message a day.
            await database.write(lambda tx: self._chat.tell_admins(tx, _key(tx, difference), difference))
            self._tell_at = None


async def _is_from_terminal(hangups: Hangups) -> bool:
    # When a terminal's shell ends, the signal comes a moment before the terminal goes.
    await asyncio.sleep(0.05)
    return hangups.terminal_has_closed


def _key(tx: Transaction, difference: str) -> str:
    return f"nodes/{tx.now // 86400:.0f}/{hashlib.sha256(difference.encode()).hexdigest()[:16]}"


def _redacted(found: Any, *known: Secrets) -> Any:
    """A rule's prefix is a command, and so could hold one."""
    secrets = Secrets({}, values=[value for each in known for value in each.values])
    return mask_json(json.loads(secrets.redact(json.dumps(found))))
