"""Cargo's registries, and the sources that replace them."""

import asyncio
import os
import re
import shutil
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from core.environment.registry_settings.findings import Findings, ask, environ_without, read_toml, table

SETTINGS = ".cargo/config.toml"


async def find() -> Findings:
    found = Findings()
    if not shutil.which("cargo"):
        return found
    found.registry(await _default_index())
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    settings = await asyncio.to_thread(lambda: read_toml(home / "config") or read_toml(home / "config.toml"))
    sources = {
        name: _source(found, table(each), home) for name, each in table(settings.get("source")).items()
    }
    registries = {
        name: {"index": index}
        for name, each in table(settings.get("registries")).items()
        if (index := found.registry(table(each).get("index")))
    }
    if sources or registries:
        kept = {"source": {name: each for name, each in sources.items() if each}, "registries": registries}
        found.home_files[SETTINGS] = tomli_w.dumps(kept)
    for name, value in os.environ.items():
        if re.fullmatch(r"CARGO_REGISTRIES_\w+_INDEX", name):
            found.set(name, found.registry(value))
    return found


def _source(found: Findings, source: dict[str, Any], home: Path) -> dict[str, Any]:
    kept = {key: found.registry(source.get(key)) for key in ("registry", "git")}
    for key in ("directory", "local-registry"):
        if isinstance(folder := source.get(key), str):
            kept[key] = found.registry(str(home.parent / folder))
    kept |= {key: source.get(key, "") for key in ("replace-with", "branch", "tag", "rev")}
    return {key: value for key, value in kept.items() if value}


async def _default_index() -> str:
    """No command prints it. So Cargo searches through a proxy that notes the host and hangs up."""
    asked: list[str] = []

    async def note(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            asked.extend(re.findall(r"^CONNECT (\S+)", (await reader.readline()).decode()))

    with closing(await asyncio.start_server(note, "127.0.0.1", 0)) as proxy, TemporaryDirectory() as home:
        address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        env = {"CARGO_HOME": home, "CARGO_HTTP_PROXY": address, "CARGO_NET_RETRY": "0"}
        await ask("cargo", "search", "any", env=environ_without("CARGO_", "NO_PROXY") | env)
    return f"https://{asked[0]}" if asked else ""
