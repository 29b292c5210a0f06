"""Puts the configured MCP servers and plugins into the service. With none, it imports nothing."""

from bot.background import Daemon
from bot.slack.commands.registry import COMMANDS
from core.agent.extensions import RunExtensions
from core.config.loading import Config
from core.extensions.catalogue import ToolCatalogue
from storage.database import Database


def extend(
    config: Config, catalogue: ToolCatalogue, database: Database
) -> tuple[RunExtensions, list[Daemon]]:
    if not (config.settings.mcp or catalogue.plugins):
        return RunExtensions(), []
    from bot.slack.commands.plugins import plugin_commands
    from core.extensions.extensions import Extensions

    for loaded in catalogue.plugins:
        COMMANDS.update(plugin_commands(loaded, database))
    extensions = Extensions(config, catalogue, database)
    return extensions, [extensions.run]
