"""Files that the service hands to commands, in a folder that they can only read."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from core.config.secrets import Secrets
from core.sandbox.folder import Folder, Parts
from core.sandbox.layout import remove_tree


@dataclass(frozen=True)
class Supply:
    parts: Parts
    content: bytes
    is_executable: bool = False


def supply(root: Path, name: str, files: Iterable[Supply], secrets: Secrets) -> None:
    """Replaces the folder `name`. Through `Folder`, because a git tree can hold a path with `..` in it."""
    remove_tree(root / name)
    for file in files:
        Folder(root).replace((name, *file.parts), secrets.redact_bytes(file.content), staging=root)
        if file.is_executable:
            root.joinpath(name, *file.parts).chmod(0o755)
