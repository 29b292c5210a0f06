"""What the config adds to the service, known before any MCP server has answered."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from core.config.extensions import tool_name
from core.config.loading import Config
from core.config.settings import Settings
from core.errors import ConfigError
from core.extensions.plugins.loading import LoadedPlugin, load_plugin
from core.policy.effects import Effect
from core.tools.registry import EFFECTS

# OpenAI takes 128 in a request, the built-in ones included.
MOST_ADDED_TOOLS = 100


@dataclass(frozen=True)
class ToolCatalogue:
    plugins: Sequence[LoadedPlugin]
    effects: Mapping[str, Effect]
    """Of every tool, the built-in ones too."""


@dataclass(frozen=True)
class _Added:
    name: str
    effect: Effect
    table: str
    projects: Sequence[str] | None


def read_catalogue(config: Config) -> ToolCatalogue:
    plugins = [load_plugin(name, each, config.secrets) for name, each in config.settings.plugins.items()]
    added = list(_added(config.settings, plugins))
    _refuse_clashes(added)
    counts = Counter(project for each in added for project in each.projects or config.settings.projects)
    if crowded := [project for project, count in counts.items() if count > MOST_ADDED_TOOLS]:
        raise ConfigError(
            f"projects.{crowded[0]} would get {counts[crowded[0]]} tools from MCP servers and plugins, and "
            f"the limit is {MOST_ADDED_TOOLS}. Shorten their 'tools' or 'projects'."
        )
    return ToolCatalogue(plugins, {**EFFECTS, **{each.name: each.effect for each in added}})


def _added(settings: Settings, plugins: Sequence[LoadedPlugin]) -> Iterator[_Added]:
    for name, server in settings.mcp.items():
        for tool in dict.fromkeys(server.tools):
            yield _Added(tool_name(name, tool), Effect.OUTSIDE, f"mcp.{name}", server.projects)
    for loaded in plugins:
        for own in loaded.plugin.tools:
            yield _Added(own.name, Effect(own.effect), f"plugins.{loaded.name}", loaded.settings.projects)


def _refuse_clashes(added: Sequence[_Added]) -> None:
    owners = dict.fromkeys(EFFECTS, "a built-in tool")
    for each in added:
        if each.name in owners:
            raise ConfigError(
                f"{each.table}: its tool {each.name} has the same name as {owners[each.name]}. "
                "Rename one, or leave it out."
            )
        owners[each.name] = f"a tool of {each.table}"
