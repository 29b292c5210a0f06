"""The indexes of uv. It never gets pip's: with another index than its lock file's, `--locked` fails."""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

import tomli_w

from core.environment.registry_settings.findings import Findings, ask, items, read_toml, table
from core.environment.registry_settings.pip import linked_folders, without_users

# With what stands between two of their values.
_VARIABLES = {
    "UV_DEFAULT_INDEX": " ",
    "UV_INDEX": " ",
    "UV_INDEX_URL": " ",
    "UV_EXTRA_INDEX_URL": " ",
    "UV_FIND_LINKS": ",",
}
_INDEX_KEYS = ("name", "default", "explicit", "format")


async def find() -> Findings:
    """The settings count without uv itself, since an install may bring it."""
    found = Findings()
    if default := re.search(r"by default: <(http\S+?)>", await ask("uv", "pip", "install", "--help")):
        found.registry(default[1])
    for name, between in _VARIABLES.items():
        values = (_named(found, value) for value in os.environ.get(name, "").split(between))
        found.set(name, between.join(filter(None, values)))
    found.set("UV_INDEX_STRATEGY", os.environ.get("UV_INDEX_STRATEGY", ""))
    found.set("UV_INSECURE_HOST", without_users(os.environ.get("UV_INSECURE_HOST", "")))
    if settings := _about_indexes(found, await asyncio.to_thread(_settings)):
        found.home_files[".config/uv/uv.toml"] = tomli_w.dumps(settings)
    found.folders += await asyncio.to_thread(linked_folders, found.folders)
    return found


def _named(found: Findings, value: str) -> str:
    """An index may be written as name=URL."""
    name = match[0] if (match := re.match(r"[\w.-]+=", value)) else ""
    location = found.registry(value.removeprefix(name))
    return name + location if location else ""


def _settings() -> dict[str, Any]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return read_toml(Path(named))
    shared = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    system = next(filter(None, (read_toml(Path(folder, "uv/uv.toml")) for folder in shared)), {})
    return _merged(
        system, read_toml(Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml"))
    )


def _merged(system: dict[str, Any], user: dict[str, Any]) -> dict[str, Any]:
    lists = {key: value + items(system.get(key)) for key, value in user.items() if isinstance(value, list)}
    return system | user | lists


def _about_indexes(found: Findings, settings: dict[str, Any], *, nested: bool = False) -> dict[str, Any]:
    indexes = [
        {"url": url} | {key: index[key] for key in _INDEX_KEYS if key in index}
        for index in map(table, items(settings.get("index")))
        if (url := found.registry(index.get("url")))
    ]
    kept: dict[str, Any] = {"index": indexes, "index-url": found.registry(settings.get("index-url"))}
    for key in ("extra-index-url", "find-links"):
        kept[key] = list(filter(None, map(found.registry, items(settings.get(key)))))
    kept["allow-insecure-host"] = [
        without_users(str(each)) for each in items(settings.get("allow-insecure-host"))
    ]
    kept |= {key: settings.get(key) for key in ("no-index", "index-strategy")}
    kept["pip"] = None if nested else _about_indexes(found, table(settings.get("pip")), nested=True)
    return {key: value for key, value in kept.items() if value}
