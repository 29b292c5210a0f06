"""The [agents.*] tables: other coding agents, which speak the Agent Client Protocol."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from core.config.hooks import HookSettings
from core.config.projects import Mode, Project
from core.config.section import Section, closest
from core.config.values import HttpUrl, VariableName

URL_SLOT, KEY_SLOT = "{model_url}", "{model_key}"
ASKING_MODES = (Mode.ASK, Mode.EDIT)


def _as_words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


class AgentSettings(Section):
    command: Annotated[tuple[str, ...], BeforeValidator(_as_words), Field(min_length=1)]
    """Starts the agent, with ACP on its input and output. The sandbox must see the program."""
    env: dict[VariableName, str] = Field(default_factory=dict)
    """Variables for the agent. Its commands can read them, so put no secret here."""
    model_url: HttpUrl | None = None
    """The address of the agent's model, which it reaches through the sandbox's proxy."""
    api_key_env: VariableName | None = None
    """The variable that holds that model's key. The agent gets only a stand-in for it."""

    @model_validator(mode="after")
    def _require_a_way_to_the_model(self) -> Self:
        written = " ".join([*self.command, *self.env.values()])
        if not self.model_url:
            if self.api_key_env or URL_SLOT in written or KEY_SLOT in written:
                raise ValueError("set 'model_url' to the address of the agent's model")
        elif set("?#") & set(self.model_url) or "@" in urlsplit(self.model_url).netloc:
            raise ValueError("'model_url' takes no query and no password; name the key in 'api_key_env'")
        elif missing := [slot for slot in (URL_SLOT, KEY_SLOT) if slot not in written]:
            raise ValueError(f"put {missing[0]} in 'env' or 'command', wherever the agent expects it")
        return self


def mode_refusal(agent: str, mode: str) -> str:
    return f"the agent {agent} can act without asking, so {mode} mode can't bind it; use plan or standard"


def check_projects(
    agents: Mapping[str, AgentSettings], projects: Mapping[str, Project], hooks: Mapping[str, HookSettings]
) -> None:
    for name, project in projects.items():
        if not project.agent:
            continue
        if project.agent not in agents:
            advice = f"did you mean '{closest(project.agent, agents)}'?" if agents else "add it"
            raise ValueError(f"projects.{name}.agent: there is no [agents.{project.agent}]; {advice}")
        modes = {f"projects.{name}": project.mode}
        modes |= {f"hooks.{key}": hook.mode for key, hook in hooks.items() if hook.project in (None, name)}
        for table, mode in modes.items():
            if mode in ASKING_MODES:
                raise ValueError(f"{table}.mode: {mode_refusal(project.agent, mode)}")
