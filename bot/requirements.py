"""What a config must hold before the service can do anything with it."""

from core.config.models import USUAL_KEYS
from core.config.section import closest
from core.config.settings import SandboxChoice, Settings
from core.errors import ConfigError
from core.policy.policy import Confinement
from core.tools.registry import EFFECTS
from core.workspace.sandbox import Sandbox


def require_projects(settings: Settings) -> None:
    if not settings.projects:
        raise ConfigError(
            "No project is configured. Run `threadsmith init`, or add [projects.NAME] with a repo."
        )
    for name, project in settings.projects.items():
        for rule in project.rules:
            if rule.tool and rule.tool not in EFFECTS:
                raise ConfigError(
                    f"projects.{name}.rules: there is no tool '{rule.tool}'; "
                    f"did you mean '{closest(rule.tool, EFFECTS)}'?"
                )


def require_model(settings: Settings) -> None:
    if not settings.models:
        keys = ", ".join(USUAL_KEYS.values())
        raise ConfigError(f"No model is configured. Set one of {keys} in .env, or add [models.default].")


def confinement(settings: Settings, sandbox: Sandbox) -> Confinement:
    if sandbox.confined:
        return Confinement.SANDBOX
    return Confinement.WAIVED if settings.server.sandbox is SandboxChoice.NONE else Confinement.MISSING
