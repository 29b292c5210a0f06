"""The registries of npm, pnpm and Yarn, which Bun and Corepack get too.

They go into files in HOME. A variable would override the registry that a repository's own .npmrc names.
"""

import asyncio
import json
import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from core.environment.registry_settings.found import FoundRegistries, ask, table

_KEY = re.compile(r"(@[\w.~-]+:)?registry")


async def find_npm() -> FoundRegistries:
    npm, pnpm, yarn = await asyncio.gather(_of_npm(), _of_pnpm(), _of_yarn())
    found = FoundRegistries()
    # npm's word counts most. What the others say besides is still reachable.
    answers = [
        {key: url for key, value in answer.items() if _KEY.fullmatch(key) and (url := found.registry(value))}
        for answer in (yarn, pnpm, npm)
    ]
    registries = {key: url for answer in answers for key, url in answer.items() if url.startswith("http")}
    if registries:
        found.home_files[".npmrc"] = "".join(f"{key}={url}\n" for key, url in registries.items())
        found.home_files[".yarnrc.yml"] = json.dumps(_for_yarn(registries), indent=2) + "\n"
    corepack = found.registry(os.environ.get("COREPACK_NPM_REGISTRY")) or registries.get("registry", "")
    found.set("COREPACK_NPM_REGISTRY", corepack.rstrip("/"))
    return found


async def _of_npm() -> dict[str, Any]:
    """Its JSON leaves out a URL that holds a password. This listing only masks the password."""
    listing = await ask("npm", "config", "list", "--long")
    return dict(re.findall(r'^(\S+) = "(\S+)"', listing, re.MULTILINE))


async def _of_pnpm() -> dict[str, Any]:
    return _parsed(await ask("pnpm", "config", "list", "--json"))


async def _of_yarn() -> dict[str, Any]:
    if not (version := await ask("yarn", "--version")):
        return {}
    if version.startswith("1."):
        lines = map(_parsed, (await ask("yarn", "config", "list", "--json")).splitlines())
        return next((table(line.get("data")) for line in lines if line.get("type") == "inspect"), {})
    server, scopes = await asyncio.gather(
        ask("yarn", "config", "get", "npmRegistryServer"), ask("yarn", "config", "get", "npmScopes", "--json")
    )
    scoped = {
        f"@{name}:registry": table(each).get("npmRegistryServer") for name, each in _parsed(scopes).items()
    }
    return {"registry": server, **scoped}


def _for_yarn(registries: dict[str, str]) -> dict[str, object]:
    """From version 2 on, Yarn reads no .npmrc, and refuses plain HTTP unless the host is listed."""
    servers = {
        key.removesuffix("registry").strip("@:"): {"npmRegistryServer": url.rstrip("/")}
        for key, url in registries.items()
    }
    plain = sorted({urlsplit(url).hostname or "" for url in registries.values() if url.startswith("http:")})
    return {**servers.pop("", {}), "npmScopes": servers, "unsafeHttpWhitelist": plain}


def _parsed(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return table(json.loads(text))
    return {}
