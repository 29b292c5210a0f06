"""Finds and reads the config: defaults < file < .env < environment < flags."""

import io
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import platformdirs
from dotenv.parser import parse_stream
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from core.config.artifacts import AWS_SECRETS
from core.config.database import USUAL_PASSWORD
from core.config.disguises import disguises
from core.config.mcp import refuse_shared_secrets
from core.config.models import USUAL_KEYS, ModelSettings
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.config.typography import straighten_toml
from core.config.values import LONGEST_WORD
from core.errors import ConfigError

FILE_NAME = "threadsmith.toml"
LARGEST_FILE = 1_000_000
PREFIX = "THREADSMITH_"
SLACK_SECRETS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET")
DEEPEST_KEY = 16
_USER_INFO = re.compile(r"https?://([^/]*)@", re.IGNORECASE)
# tomllib takes quadratic time and memory for a key of very many parts.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{DEEPEST_KEY}}}", re.MULTILINE)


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


@dataclass(frozen=True)
class Override:
    source: str
    keys: Sequence[str]
    value: object

    def causes(self, error: ErrorDetails) -> bool:
        place, keys = [_loose(str(part)) for part in error["loc"]], [_loose(key) for key in self.keys]
        if place[: len(keys)] == keys:
            return True
        return place == keys[: len(place)] and f"key '{keys[len(place)]}'" in _loose(error["msg"])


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

    table = _read_toml(file) if file else {}
    overrides = list(_overrides(variables, flags or {}))
    for override in overrides:
        _assign(table, override.keys, override.value)
    settings = validate(table, folder, str(file or "The environment"), overrides)
    settings = _with_usual_model(settings, variables)
    return Config(settings, _secrets(settings, variables), (*([file] if file else []), *env_files))


def validate(
    table: Mapping[str, Any], folder: Path, source: str, overrides: Sequence[Override] = ()
) -> Settings:
    try:
        return Settings.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        first = error.errors()[0]
        source = next((each.source for each in reversed(overrides) if each.causes(first)), source)
        raise ConfigError(f"{source}: {_describe(first)}") from None


def read_env_file(path: Path) -> dict[str, str]:
    values = {}
    for entry in parse_stream(io.StringIO(_read_text(path))):
        if entry.error:
            text = entry.original.string
            line = entry.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
            raise ConfigError(f"{path}, line {line}: write it as NAME=value, and close any quotes.")
        if entry.key and entry.value is not None:
            values[entry.key] = entry.value.strip("“”„‘’")
    return values


def url_credentials(url: str) -> tuple[str, str]:
    """The user name and the secret in an http(s) URL, as written. Forges also take a token as the user."""
    user, _, password = (match[1] if (match := _USER_INFO.match(url)) else "").partition(":")
    is_token = len(user) > LONGEST_WORD and password in ("", "x-oauth-basic") and "@" not in unquote(user)
    return ("", user) if is_token else (user, password)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(f"{path} is larger than the limit of {LARGEST_FILE:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    text = straighten_toml(_read_text(path))
    if _DEEP_KEY.search(text):
        raise ConfigError(f"{path} has a key of more than {DEEPEST_KEY} parts.")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{path} nests its values too deeply.") from None


def _overrides(variables: Mapping[str, str], flags: Mapping[str, object]) -> Iterator[Override]:
    for name, text in variables.items():
        # Without a double underscore it is no setting: THREADSMITH_TOKEN belongs to clients.
        if name.upper().startswith(PREFIX) and "__" in name:
            yield Override(name, name[len(PREFIX) :].split("__", DEEPEST_KEY), _parse_variable(name, text))
    for key, value in flags.items():
        if value is not None:
            yield Override("The command line", key.split("."), value)


def _parse_variable(name: str, text: str) -> object:
    if not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise ConfigError(f"{name} is not valid JSON: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{name} nests its values too deeply.") from None


def _loose(key: str) -> str:
    """A variable's name can't spell the dash or dot in a project's."""
    return key.lower().replace("-", "_").replace(".", "_")


def _assign(table: dict[str, Any], keys: Sequence[str], value: object) -> None:
    key = next((known for known in table if _loose(known) == _loose(keys[0])), keys[0])
    if len(keys) == 1:
        table[key] = value
        return
    if not isinstance(table.get(key), dict):
        table[key] = {}
    _assign(table[key], keys[1:], value)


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


def _secrets(settings: Settings, variables: Mapping[str, str]) -> Secrets:
    projects = settings.projects.values()
    named = [settings.transcription.api_key_env] if settings.transcription else []
    named += [variable for model in settings.models.values() for variable in model.api_key_env]
    named += [project.forge.token_env for project in projects if project.forge]
    named += [project.forge.app_key_env for project in projects if project.forge]
    named += [agent.api_key_env for agent in settings.agents.values()]
    named += [client.token_env for client in settings.clients.values()]
    named += [each.secret_env for each in settings.hooks.values()]
    named += [*(each.secret_env for each in settings.webhooks), settings.web.search_key_env]
    urls = [project.repo for project in projects] + [model.base_url for model in settings.models.values()]
    urls += [*(each.url for each in settings.webhooks), settings.web.search_url]
    urls += [settings.transcription.base_url] if settings.transcription else []
    urls += [server.url for server in settings.mcp.values()]
    passwords = [url_credentials(url)[1] for url in urls if url]
    passwords.append(settings.database.written_password)
    named += [settings.database.password_env, USUAL_PASSWORD]
    names = [*SLACK_SECRETS, *AWS_SECRETS, *USUAL_KEYS.values(), *filter(None, named)]
    refuse_shared_secrets(settings.mcp, names)
    names += [name for server in settings.mcp.values() for name in server.secret_names]
    names += [name for plugin in settings.plugins.values() for name in plugin.secrets]
    for_setup = disguises(variables.get(name, "").strip() for each in projects for name in each.setup_secrets)
    return Secrets(variables, names, [*passwords, *map(unquote, passwords), *for_setup])
