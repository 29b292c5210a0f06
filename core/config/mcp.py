"""The [mcp.*] tables."""

import hashlib
import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from core.config.section import ConfigPath, Section, beside_config
from core.config.values import Duration, HttpUrl, Name, Text, VariableName
from core.errors import ConfigError

LONGEST_TOOL_NAME = 64
_FOR_COMMAND = {"cwd", "env", "inherit_env", "secret_env"}
_FOR_URL = {"token_env", "header_env"}


def _check_header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("a header's name has only letters, digits, dashes and underscores")
    return name


class McpSettings(Section):
    command: tuple[str, ...] = ()
    """The program and its arguments, for a server on stdio."""
    url: HttpUrl | None = None
    """Or the address of a server over HTTP."""
    tools: tuple[Text, ...] = ()
    """The tools that are allowed, by the server's own names."""
    projects: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """The projects that get its tools. Without it, all."""
    timeout: Duration = timedelta(seconds=60)
    """How long a call may take."""
    # Not the config's folder: many servers load whatever .env they find where they start.
    cwd: ConfigPath = Path("/")
    """Where `command` starts."""
    env: dict[VariableName, str] = Field(default_factory=dict)
    """Variables for `command`."""
    inherit_env: tuple[VariableName, ...] = ("PATH",)
    """Variables of the service that `command` gets too."""
    secret_env: dict[VariableName, VariableName] = Field(default_factory=dict)
    """The server's name for each secret, and the variable that holds it here."""
    token_env: VariableName | None = None
    """The variable that holds a bearer token for `url`."""
    header_env: dict[Annotated[str, AfterValidator(_check_header)], VariableName] = Field(
        default_factory=dict
    )
    """More headers for `url`, and the variable that holds each."""

    @field_validator("command")
    @classmethod
    def _anchor_program(cls, command: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if not command or "/" not in command[0]:
            return command
        # The program itself stays unresolved: a virtual environment's python is a link.
        program = Path(command[0])
        return (str(beside_config(program.parent, info) / program.name), *command[1:])

    @model_validator(mode="after")
    def _require_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either 'command' or 'url'")
        if misplaced := self.model_fields_set & (_FOR_COMMAND if self.url else _FOR_URL):
            raise ValueError(f"'{min(misplaced)}' is for a server with '{'command' if self.url else 'url'}'")
        return self

    @property
    def secret_names(self) -> list[str]:
        return [*self.secret_env.values(), *self.header_env.values(), *filter(None, [self.token_env])]


def tool_name(server: str, tool: str) -> str:
    """What the model, rules and schedules call it. Every provider takes such a name."""
    name = re.sub(r"[^a-z0-9_-]", "_", f"{server}_{tool}".lower())
    name = name if name[0].isalpha() else f"mcp_{name}"
    if len(name) <= LONGEST_TOOL_NAME:
        return name
    ending = "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return name[: LONGEST_TOOL_NAME - len(ending)] + ending


def refuse_shared_secrets(servers: Mapping[str, McpSettings], the_services: Collection[str]) -> None:
    for name, server in servers.items():
        if shared := [each for each in (*server.inherit_env, *server.secret_names) if each in the_services]:
            raise ConfigError(
                f"mcp.{name}: {shared[0]} is one of the service's own secrets, which no MCP server gets. "
                "Give the server a secret of its own, in another variable."
            )
