"""Looks over the host for what sandboxes may see. Runs that start together share one look."""

import os
import threading
from pathlib import Path

from cachetools import TTLCache

from core.workspace.mounts import Hidden, host_mounts
from core.workspace.toolchains import Toolchains, find_toolchains

FRESH_SECONDS = 10
MOST_SURVEYS = 100

Survey = tuple[Toolchains, list[str]]


class Surveyor:
    def __init__(self) -> None:
        self._surveys: TTLCache[tuple[Path, ...], Survey] = TTLCache(MOST_SURVEYS, FRESH_SECONDS)
        self._turn = threading.Lock()

    def survey(self, extra: tuple[Path, ...], hidden: Hidden) -> Survey:
        """The toolchains, and bubblewrap's options for them, the system's folders and the `extra` ones."""
        with self._turn:
            if not (known := self._surveys.get(extra)):
                found = find_toolchains(os.environ, Path.home())
                mounts = host_mounts([*found.paths, *extra], [*found.roots, *extra], hidden)
                known = self._surveys[extra] = (found, mounts)
            return known
