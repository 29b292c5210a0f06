"""What a config and its host must hold before the service can do anything with it."""

from collections.abc import Collection
from dataclasses import replace

from bot.chat.commands.registry import SUBCOMMANDS
from core.backup.moving import refuse_empty_database
from core.config.loading import Config
from core.config.models import USUAL_KEYS
from core.config.section import closest
from core.config.settings import SandboxChoice, Settings
from core.errors import ConfigError
from core.extensions.catalogue import ToolCatalogue, read_catalogue
from core.policy.policy import ACCEPT_TESTS, Confinement
from core.sandbox.sandbox import Sandbox
from core.workspace.checkup import git_problem
from storage.engine.inspection import refuse_pooler


def require_projects(settings: Settings) -> None:
    if not settings.projects:
        raise ConfigError(
            "No project is configured. Run `threadsmith init`, or add [projects.NAME] with a repo."
        )


def require_tools(config: Config) -> ToolCatalogue:
    """Loads the enabled plugins, because rules may name their tools."""
    catalogue = read_catalogue(config)
    catalogue = replace(catalogue, effects={**catalogue.effects, ACCEPT_TESTS.tool: ACCEPT_TESTS.effect})
    _refuse_unknown_tools(config.settings, catalogue.effects)
    if catalogue.plugins:
        _refuse_twin_subcommands(catalogue)
    return catalogue


def require_tools_after_reload(new: Config, old: Settings, running: Collection[str]) -> None:
    """A reload runs no plugin's code, so the tools of plugins that changed are checked at the restart."""
    added = read_catalogue(replace(new, settings=new.settings.model_copy(update={"plugins": {}})))
    if new.settings.plugins == old.plugins:
        _refuse_unknown_tools(new.settings, {*running, *added.effects})


def _refuse_unknown_tools(settings: Settings, known: Collection[str]) -> None:
    for name, project in settings.projects.items():
        for rule in project.rules:
            if rule.tool and rule.tool not in known:
                raise ConfigError(
                    f"projects.{name}.rules: there is no tool '{rule.tool}'; "
                    f"did you mean '{closest(rule.tool, known)}'?"
                )


def _refuse_twin_subcommands(catalogue: ToolCatalogue) -> None:
    owners = dict.fromkeys(SUBCOMMANDS, "a built-in one")
    for loaded in catalogue.plugins:
        for command in loaded.plugin.subcommands:
            if command.name in owners:
                raise ConfigError(
                    f"plugins.{loaded.name}: its subcommand {command.name} has the same name as "
                    f"{owners[command.name]}. Rename one, or leave it out."
                )
            owners[command.name] = f"one of plugins.{loaded.name}"


def require_model(settings: Settings) -> None:
    if not settings.models:
        keys = ", ".join(USUAL_KEYS.values())
        raise ConfigError(f"No model is configured. Set one of {keys} in .env, or add [models.default].")


async def require_git() -> None:
    if problem := await git_problem():
        raise ConfigError(problem)


async def require_database(config: Config) -> None:
    await refuse_pooler(config.database_url)
    await refuse_empty_database(config)


def confinement(settings: Settings, sandbox: Sandbox) -> Confinement:
    if sandbox.confined:
        return Confinement.SANDBOX
    return Confinement.WAIVED if settings.server.sandbox is SandboxChoice.NONE else Confinement.MISSING
