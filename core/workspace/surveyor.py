"""Looks over the host for what sandboxes may see. Runs that start together share one look."""

import os
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cachetools import TTLCache

from core.workspace.mounts import LINKING, Hidden, host_mounts
from core.workspace.toolchains import Toolchains, find_toolchains

FRESH_SECONDS = 10
MOST_SURVEYS = 100


@dataclass(frozen=True)
class Survey:
    toolchains: Toolchains
    mounts: list[str]
    """bubblewrap's options for the toolchains, the system's folders and the project's own mounts."""
    mounts_for_git: list[str]
    """With less of /etc, because each mount slows the start of a sandbox."""


class Surveyor:
    def __init__(self) -> None:
        self._surveys: TTLCache[tuple[Path, ...], Survey] = TTLCache(MOST_SURVEYS, FRESH_SECONDS)
        self._turn = threading.Lock()

    def survey(self, extra: tuple[Path, ...], hidden: Hidden) -> Survey:
        with self._turn:
            if not (known := self._surveys.get(extra)):
                found = find_toolchains(os.environ, Path.home())
                mounts = partial(host_mounts, [*found.paths, *extra], [*found.roots, *extra], hidden)
                known = self._surveys[extra] = Survey(found, mounts(), mounts(LINKING))
            return known
