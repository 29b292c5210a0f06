"""Builds hooks and webhooks. Their libraries are imported only if some are configured."""

from aiohttp import web

from bot.background import Daemon, Scheduler
from bot.chat import Chat
from core.config.loading import Config
from core.sessions.verbs.conversation import Conversation
from storage.automation import webhooks
from storage.database import Database


def hook_routes(
    config: Config, database: Database, conversation: Conversation, chat: Chat
) -> list[web.RouteDef]:
    if not config.settings.hooks:
        return []
    from bot.api.hooks.routes import HookRoutes

    return HookRoutes(database, conversation, chat, config.secrets).routes


async def webhook_chores(config: Config, database: Database, scheduler: Scheduler) -> list[Daemon]:
    """Call it before any run can go on, so that a new endpoint misses none."""
    endpoints = config.settings.webhooks
    await database.write(lambda tx: webhooks.adopt(tx, [each.key for each in endpoints]))
    if not endpoints:
        return []
    from bot.api.webhooks.service import Webhooks

    return [Webhooks(database, scheduler, endpoints, config.secrets).run]
