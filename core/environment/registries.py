"""The package registries that this machine's own package managers use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from core.config.hosts import Endpoint


@dataclass(frozen=True)
class RegistryAccess:
    endpoints: tuple[Endpoint, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """Points the package managers in a sandbox at them. It holds no credentials."""
    folders: tuple[Path, ...] = ()
    """Registries that are folders of this machine."""
    home_files: Mapping[str, str] = field(default_factory=dict)
    """By path from $HOME, for managers that read no variable."""


class Registries:
    async def access(self) -> RegistryAccess:
        return RegistryAccess()
