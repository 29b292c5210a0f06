"""Puts the configured MCP servers, plugins and other agents into the service."""

from bot.background import Daemon
from core.agent.agent import Drive
from core.agent.extensions import RunExtensions
from core.agent.loop import Loop
from core.config.live import Derived
from core.config.loading import Config
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.extensions.catalogue import ToolCatalogue
from core.extensions.extensions import Extensions
from storage.database import Database


def extend(
    config: Config, catalogue: ToolCatalogue, database: Database
) -> tuple[RunExtensions, list[Daemon]]:
    if not (config.settings.mcp or catalogue.plugins):
        return RunExtensions(), []
    extensions = Extensions(config, catalogue, database)
    return extensions, [extensions.run]


def choose_drive(settings: Settings, secrets: Secrets) -> Drive:
    chosen = Derived(settings, secrets, _drive)
    return lambda loop: chosen.value(loop)


def _drive(settings: Settings, _: Secrets) -> Drive:
    if not any(project.agent for project in settings.projects.values()):
        return Loop.run
    # The protocol's library is large, and most installations never use it.
    from core.extensions.acp.driver import drive

    return drive
