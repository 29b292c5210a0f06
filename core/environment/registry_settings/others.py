"""The registries and mirrors of Cargo, Composer, Go, RubyGems and Bundler."""

import asyncio
import json
import os
import re
import shutil
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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

CARGO_SETTINGS = ".cargo/config.toml"


_COMPOSER_KINDS = ("composer", "artifact")


# Which modules bypass the two.
_GO_PATTERNS = ("GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE")
_GO_NAMES = ("GOPROXY", "GOSUMDB", *_GO_PATTERNS)


async def find_cargo() -> FoundRegistries:
    found = FoundRegistries()
    if not shutil.which("cargo"):
        return found
    found.registry(await _default_cargo_index())
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    settings = await asyncio.to_thread(lambda: read_toml(home / "config") or read_toml(home / "config.toml"))
    sources = {
        name: _cargo_source(found, table(each), home) for name, each in table(settings.get("source")).items()
    }
    registries = {
        name: {"index": index}
        for name, each in table(settings.get("registries")).items()
        if (index := found.registry(table(each).get("index")))
    }
    if sources or registries:
        kept = {"source": {name: each for name, each in sources.items() if each}, "registries": registries}
        found.home_files[CARGO_SETTINGS] = tomli_w.dumps(kept)
    for name, value in os.environ.items():
        if re.fullmatch(r"CARGO_REGISTRIES_\w+_INDEX", name):
            found.set(name, found.registry(value))
    return found


def _cargo_source(found: FoundRegistries, source: dict[str, Any], home: Path) -> dict[str, Any]:
    kept = {key: found.registry(source.get(key)) for key in ("registry", "git")}
    for key in ("directory", "local-registry"):
        if isinstance(folder := source.get(key), str):
            kept[key] = found.registry(str(home.parent / folder))
    kept |= {key: source.get(key, "") for key in ("replace-with", "branch", "tag", "rev")}
    return {key: value for key, value in kept.items() if value}


async def _default_cargo_index() -> str:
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


async def find_composer() -> FoundRegistries:
    found = FoundRegistries()
    listing = await ask("composer", "config", "--global", "--list", "--no-plugins", "--no-interaction")
    for url in re.findall(r"^\[repositories\.\S+\.url\] (http\S+)", listing, re.MULTILINE):
        found.registry(url)
    # The listing doesn't tell the machine's own from the default, nor show that the default is switched off.
    if home := re.search(r"^\[home\] (.+)$", listing, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            own = table(json.loads(read_text(Path(home[1], "config.json")))).get("repositories")
            named = {
                name: kept
                for name, each in table(own).items()
                if (kept := _composer_repository(found, each)) != {}
            }
            if repositories := named or [
                kept for each in items(own) if (kept := _composer_repository(found, each))
            ]:
                found.home_files[".composer/config.json"] = json.dumps({"repositories": repositories}) + "\n"
    return found


def _composer_repository(found: FoundRegistries, repository: object) -> object:
    """`false` switches one off, as {"name": false} does in a list."""
    if repository is False or list(table(repository).values()) == [False]:
        return repository
    fields = table(repository)
    if fields.get("type") in _COMPOSER_KINDS and (url := found.registry(fields.get("url"))):
        others = ("name", "type", "canonical", "only", "exclude")
        return {"url": url} | {key: fields[key] for key in others if key in fields}
    return {}


async def find_go() -> FoundRegistries:
    found = FoundRegistries()
    settings = dict(zip(_GO_NAMES, (await ask("go", "env", *_GO_NAMES)).split("\n"), strict=False))
    proxies = re.findall(r"([^,|]+)([,|]?)", settings.get("GOPROXY", ""))
    kept = [location + after for each, after in proxies if (location := _go_location(found, each.strip()))]
    found.set("GOPROXY", "".join(kept).rstrip(",|"))
    # A name, perhaps with +key, and perhaps a URL where it is served.
    database, _, url = settings.get("GOSUMDB", "").partition(" ")
    if served := _go_location(found, url or database.partition("+")[0]):
        found.set("GOSUMDB", f"{database} {served}" if url else database)
    for name in _GO_PATTERNS:
        found.set(name, settings.get(name, ""))
    return found


def _go_location(found: FoundRegistries, text: str) -> str:
    if text in ("", "direct", "off"):
        return text
    return found.registry(text if ":/" in text else f"https://{text}")


async def find_ruby() -> FoundRegistries:
    listed, settings = await asyncio.gather(
        ask("gem", "sources", "--list"), ask("bundle", "config", "list", "--parseable")
    )
    found = FoundRegistries()
    if sources := found.registries(listed).split():
        found.home_files[".gemrc"] = f":sources: {json.dumps(sources)}\n"
    lines = []
    for source, mirror in re.findall(r"^mirror\.([^=\s]+)=(\S+)$", settings, re.MULTILINE):
        if "@" not in source and (url := found.registry(mirror)):
            key = without_tokens(source).upper().replace(".", "__").replace("-", "___")
            lines.append(f"BUNDLE_MIRROR__{key}: {json.dumps(url)}\n")
    if lines:
        found.home_files[".bundle/config"] = "".join(["---\n", *lines])
    return found
