"""The indexes of pip, which Pipenv and PDM get too."""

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
from urllib.parse import unquote

from core.environment.registry_settings.findings import Findings, ask, environ_without, read_text
from core.environment.registry_settings.tokens import without_tokens

SAMPLED_PAGES = 20
VARIABLES = {
    f"PIP_{key.upper().replace('-', '_')}": key
    for key in ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")
}
# Each overrides those before it.
_SECTIONS = ("global", "install", ":env:")


async def find() -> Findings:
    pip = next(([name] for name in ("pip3", "pip") if shutil.which(name)), ["python3", "-m", "pip"])
    untouched = environ_without("PIP_") | {"PIP_CONFIG_FILE": os.devnull}
    listing, manual = await asyncio.gather(
        ask(*pip, "config", "list"), ask(*pip, "install", "--help", env=untouched)
    )
    found, settings = Findings(), _settings(listing)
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
