"""Finds and reads the config: defaults < file < .env < environment < flags."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from core.config.credentials import secrets_of
from core.config.files import read_env_file, read_toml
from core.config.models import USUAL_KEYS, ModelSettings
from core.config.overrides import Override, assign, overrides_in
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import ConfigError

FILE_NAME = "threadsmith.toml"


@dataclass(frozen=True)
class Config:
    settings: Settings
    secrets: Secrets
    files: tuple[Path, ...]
    """The config file and the `.env` files that were read."""

    @property
    def database_url(self) -> str:
        """With its password, so not for showing."""
        return self.settings.database.server_url(self.secrets) or self.settings.database_url


def find_file() -> Path | None:
    places = (Path.cwd(), platformdirs.user_config_path("threadsmith"))
    return next((place / FILE_NAME for place in places if (place / FILE_NAME).exists()), None)


def load(file: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """`flags` maps dotted keys to values from the command line; None means not given."""
    file = file.resolve() if file else find_file()
    folder = file.parent if file else Path.cwd()
    env_files = [path for path in dict.fromkeys([Path.cwd() / ".env", folder / ".env"]) if path.is_file()]
    variables = {name: value for path in env_files for name, value in read_env_file(path).items()}
    variables |= os.environ

    table = read_toml(file) if file else {}
    overrides = list(overrides_in(variables, flags or {}))
    for override in overrides:
        assign(table, override.keys, override.value)
    settings = validate(table, folder, str(file or "The environment"), overrides)
    settings = _with_usual_model(settings, variables)
    return Config(settings, secrets_of(settings, variables), (*([file] if file else []), *env_files))


def validate(
    table: Mapping[str, Any], folder: Path, source: str, overrides: Sequence[Override] = ()
) -> Settings:
    try:
        return Settings.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        first = error.errors()[0]
        source = next((each.source for each in reversed(overrides) if each.causes(first)), source)
        raise ConfigError(f"{source}: {_describe(first)}") from None


def _describe(error: ErrorDetails) -> str:
    place = ".".join(str(part) for part in error["loc"] if part != "[key]")
    match error["type"]:
        case "value_error":
            problem = error["msg"].removeprefix("Value error, ")
        case "missing":
            problem = "is required"
        case "tuple_type":
            problem = 'must be a list, like ["a", "b"]'
        case "model_type" | "dict_type":
            problem = f"must be a table, like [{place}]"
        case _:
            problem = error["msg"].replace("Input should", "should")
    return f"{place}: {problem}" if place else problem


def _with_usual_model(settings: Settings, variables: Mapping[str, str]) -> Settings:
    provider = next((name for name, key in USUAL_KEYS.items() if variables.get(key, "").strip()), None)
    if settings.models or not provider:
        return settings
    return settings.model_copy(update={"models": {"default": ModelSettings(provider=provider)}})
