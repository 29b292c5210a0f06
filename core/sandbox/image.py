"""An unpacked image as the root of a sandbox.

Its files are nobody's to trust. The host follows none of its links, and nothing is mounted below one:
bubblewrap would follow it while the host's files are still in reach.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.sandbox.layout import INSIDE, remove_tree
from core.sandbox.mounts import COPIES
from core.sandbox.sandbox import Mount, MountAccess

USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ROOT = Path("/")
_OWN_ETC = ("passwd", "group", "hosts", "gitconfig", "lfs.sh")
_THE_SANDBOXS = frozenset({*map(Path, ("/proc", "/dev", "/sys", "/tmp")), INSIDE.root})
_VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_.]*)=([^\0\ud800-\udfff]*)")
# Images point these at their own folders, which are read-only here. Left out, they lead into HOME.
_WRITTEN_TO = re.compile(
    r"(CARGO|GRADLE_USER|COMPOSER|XDG_[A-Z]+)_HOME|GO(PATH|CACHE|MODCACHE)|BUNDLE_APP_CONFIG|MAVEN_CONFIG"
    r"|(PIP|UV|POETRY)_CACHE_DIR|NPM_CONFIG_CACHE|UV_PROJECT_ENVIRONMENT",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class RootImage:
    root: Path
    """After `adapt_etc`."""
    env: Mapping[str, str]
    shell: str = "/bin/sh"

    def mounts(self, beside: Sequence[Mount] = ()) -> list[Mount]:
        """Its files, around those of `beside`. Mount points can't be made in a read-only folder."""
        taken = _THE_SANDBOXS | {mount.target for mount in beside}
        above = {folder for target in taken for folder in target.parents}
        return [*self._around(_ROOT, taken, above), *beside]

    def _around(self, folder: Path, taken: frozenset[Path], above: set[Path]) -> Iterator[Mount]:
        for source in sorted((self.root / folder.relative_to(_ROOT)).iterdir()):
            target, mode = folder / source.name, source.lstat().st_mode
            if target in taken:
                continue
            if target in above:
                yield from self._around(target, taken, above) if stat.S_ISDIR(mode) else ()
            elif stat.S_ISLNK(mode):
                yield Mount(MountAccess.LINK, target, source.readlink())
            elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                yield Mount(MountAccess.READ, target, source)


def adapt_etc(root: Path) -> None:
    """Makes room for the sandbox's own files, once, so that /etc is a single mount for each command."""
    _make_folder(root)
    _make_folder(etc := root / "etc")
    for name in (*_OWN_ETC, COPIES.name):
        _remove(etc / name)
    (etc / COPIES.name).mkdir()
    for name in _OWN_ETC:
        (etc / name).symlink_to(COPIES / name)


def image_env(entries: Iterable[str]) -> dict[str, str]:
    """From the NAME=value lines of an image's ENV."""
    pairs = (found.groups() for found in map(_VARIABLE.fullmatch, entries) if found)
    env = {name: value for name, value in pairs if not _WRITTEN_TO.fullmatch(name)}
    return env | {"PATH": env.get("PATH") or USUAL_PATH}


def _make_folder(path: Path) -> None:
    if not _is_folder(path):
        _remove(path)
        path.mkdir()
    path.chmod(0o755)


def _remove(path: Path) -> None:
    if _is_folder(path):
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)


def _is_folder(path: Path) -> bool:
    return os.path.lexists(path) and stat.S_ISDIR(path.lstat().st_mode)
