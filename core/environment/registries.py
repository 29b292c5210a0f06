"""The package registries that this machine's own package managers use."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from core.config.hosts import Endpoint
from core.environment.registry_settings import maven, npm, others, python
from core.environment.registry_settings.found import FoundRegistries, logger
from core.network.process import variables_for_programs
from core.sandbox.certificates import java_trust_options
from core.sandbox.proxy.server import JAVA_PROXY_OPTIONS

FRESH_SECONDS = 300
_FINDERS = (
    python.find_pip,
    python.find_uv,
    npm.find_npm,
    others.find_go,
    others.find_cargo,
    maven.find_maven,
    others.find_ruby,
    others.find_composer,
)


@dataclass(frozen=True)
class RegistryAccess:
    endpoints: tuple[Endpoint, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """Points the package managers in a sandbox at them. It holds no credentials."""
    folders: tuple[Path, ...] = ()
    """Registries that are folders of this machine."""
    home_files: Mapping[str, str] = field(default_factory=dict)
    """By path from $HOME, for managers that read no variable."""
    unconfined_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Goes over `env` without a sandbox: the service's own proxy, with its password, and authorities."""

    def env_for_written(self, command: str) -> Mapping[str, str]:
        """pip's variables would override an index that a setup configures, so it must ask for them."""
        if any(name in command for name in python.VARIABLES):
            return self.env
        return {name: value for name, value in self.env.items() if name not in python.VARIABLES}

    @property
    def temporary_files(self) -> list[str]:
        """Go after the install. Cargo and Maven need theirs to find again what came from a mirror."""
        return [path for path in self.home_files if path not in (others.CARGO_SETTINGS, maven.SETTINGS)]


class Registries:
    def __init__(self) -> None:
        self._known = RegistryAccess()
        self._fresh_until = float("-inf")
        self._turn = asyncio.Lock()

    async def access(self) -> RegistryAccess:
        async with self._turn:
            if time.monotonic() >= self._fresh_until:
                findings = await asyncio.gather(*map(_found_by, _FINDERS))
                self._known = await asyncio.to_thread(_combined, findings)
                self._fresh_until = time.monotonic() + FRESH_SECONDS
            return self._known


async def _found_by(find: Callable[[], Awaitable[FoundRegistries]]) -> FoundRegistries:
    try:
        return await find()
    except (OSError, ValueError) as error:
        # The other managers still work. The error's text could quote a password.
        manager = find.__name__.removeprefix("find_")
        logger.warning(
            "A package manager's settings can't be read", manager=manager, why=type(error).__name__
        )
        return FoundRegistries()


def _combined(findings: list[FoundRegistries]) -> RegistryAccess:
    home = Path.home()
    # Java reads no variable for a proxy or an authority, and Node only when it is told to.
    java = [*JAVA_PROXY_OPTIONS, *java_trust_options(os.environ, home)]
    env = {"JAVA_TOOL_OPTIONS": " ".join(java), "NODE_USE_ENV_PROXY": "1"}
    return RegistryAccess(
        endpoints=tuple(dict.fromkeys(endpoint for each in findings for endpoint in each.endpoints)),
        env=env | {name: value for each in findings for name, value in each.env.items()},
        folders=tuple(dict.fromkeys(folder for each in findings for folder in each.folders)),
        home_files={name: text for each in findings for name, text in each.home_files.items()},
        unconfined_env=variables_for_programs()
        | {"JAVA_TOOL_OPTIONS": os.environ.get("JAVA_TOOL_OPTIONS", "")},
    )
