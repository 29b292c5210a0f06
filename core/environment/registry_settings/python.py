"""The indexes of pip, which Pipenv and PDM get too, and those of uv."""

import asyncio
import html
import os
import re
import shutil
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import tomli_w

from core.environment.registry_settings.found import (
    FoundRegistries,
    ask,
    environ_without,
    items,
    read_text,
    read_toml,
    table,
    without_tokens,
)

SAMPLED_PAGES = 20
VARIABLES = {
    f"PIP_{key.upper().replace('-', '_')}": key
    for key in ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")
}
# Each overrides those before it.
_SECTIONS = ("global", "install", ":env:")


# With what stands between two of their values.
_UV_VARIABLES = {
    "UV_DEFAULT_INDEX": " ",
    "UV_INDEX": " ",
    "UV_INDEX_URL": " ",
    "UV_EXTRA_INDEX_URL": " ",
    "UV_FIND_LINKS": ",",
}
_INDEX_KEYS = ("name", "default", "explicit", "format")


async def find_pip() -> FoundRegistries:
    pip = next(([name] for name in ("pip3", "pip") if shutil.which(name)), ["python3", "-m", "pip"])
    untouched = environ_without("PIP_") | {"PIP_CONFIG_FILE": os.devnull}
    listing, manual = await asyncio.gather(
        ask(*pip, "config", "list"), ask(*pip, "install", "--help", env=untouched)
    )
    found, settings = FoundRegistries(), _settings(listing)
    # Also where pip has a mirror: lock files name the default index.
    if default := re.search(r"--index-url .*?\(default:?\s+(http[^\s)]+)", manual, re.DOTALL):
        found.registry(default[1])
    index = found.registry(settings.get("index-url"))
    found.set("PIP_INDEX_URL", index)
    if index.startswith("http"):
        found.env |= {"PIPENV_PYPI_MIRROR": index, "PDM_PYPI_URL": index}
    found.set("PIP_EXTRA_INDEX_URL", found.registries(settings.get("extra-index-url", "")))
    found.set("PIP_FIND_LINKS", found.registries(settings.get("find-links", "")))
    found.set("PIP_NO_INDEX", settings.get("no-index", ""))
    found.set("PIP_TRUSTED_HOST", without_users(settings.get("trusted-host", "")))
    lines = [f"{key} = {found.env[name]}\n" for name, key in VARIABLES.items() if name in found.env]
    if lines:
        # The weakest of a user's files.
        found.home_files[".pip/pip.conf"] = "".join(["[global]\n", *lines])
    found.folders += await asyncio.to_thread(linked_folders, found.folders)
    return found


def without_users(hosts: str) -> str:
    return " ".join(without_tokens(host.rpartition("@")[2]) for host in hosts.split())


def linked_folders(indexes: list[Path]) -> list[Path]:
    """An index such as /srv/mirror/simple keeps its files beside itself, as in /srv/mirror/packages."""
    found: dict[Path, None] = {}
    for index in indexes:
        for target in _link_targets(index):
            if target.is_relative_to(index.parent) and target != index.parent:
                found[index.parent / target.relative_to(index.parent).parts[0]] = None
            elif target.suffix in (".whl", ".gz", ".zip") and target.is_file():
                found[target.parent] = None
    return list(found)


def _link_targets(index: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        for page in islice(index.glob("*/index.html"), SAMPLED_PAGES):
            if link := re.search(r"""href=["'](?:file://)?([^"':#]+)["'#]""", read_text(page)):
                yield Path(os.path.normpath(page.parent / unquote(html.unescape(link[1]))))


def _settings(listing: str) -> dict[str, str]:
    lines = re.findall(r"^([^.\s]+)\.([\w-]+)=(['\"].*)$", listing, re.MULTILINE)
    settings = {}
    for wanted in _SECTIONS:
        for section, name, value in lines:
            with suppress(ValueError, SyntaxError):
                if section == wanted and (text := str(literal_eval(value))):
                    settings[name] = text
    return settings


async def find_uv() -> FoundRegistries:
    """uv never gets pip's indexes: with another than its lock file's, `--locked` fails.

    Its settings count without uv itself, since an install may bring it.
    """
    found = FoundRegistries()
    if default := re.search(r"by default: <(http\S+?)>", await ask("uv", "pip", "install", "--help")):
        found.registry(default[1])
    for name, between in _UV_VARIABLES.items():
        values = (_named(found, value) for value in os.environ.get(name, "").split(between))
        found.set(name, between.join(filter(None, values)))
    found.set("UV_INDEX_STRATEGY", os.environ.get("UV_INDEX_STRATEGY", ""))
    found.set("UV_INSECURE_HOST", without_users(os.environ.get("UV_INSECURE_HOST", "")))
    if settings := _about_indexes(found, await asyncio.to_thread(_uv_settings)):
        found.home_files[".config/uv/uv.toml"] = tomli_w.dumps(settings)
    found.folders += await asyncio.to_thread(linked_folders, found.folders)
    return found


def _named(found: FoundRegistries, value: str) -> str:
    """An index may be written as name=URL."""
    name = match[0] if (match := re.match(r"[\w.-]+=", value)) else ""
    location = found.registry(value.removeprefix(name))
    return name + location if location else ""


def _uv_settings() -> dict[str, Any]:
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


def _about_indexes(
    found: FoundRegistries, settings: dict[str, Any], *, nested: bool = False
) -> dict[str, Any]:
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
