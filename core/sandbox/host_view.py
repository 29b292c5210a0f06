"""Looks over the host for what sandboxes may see. Runs that start together share one look."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path

from cachetools import TTLCache

from core.sandbox.certificates import find_trust
from core.sandbox.layout import INSIDE
from core.sandbox.mounts import FROM_ETC, LINKING, Hidden, HostView, quick_view
from core.sandbox.sandbox import USER_ID
from core.sandbox.toolchains import Toolchains, find_toolchains

FRESH_SECONDS = 10
MOST_SURVEYS = 100
_ETC = {
    "passwd": f"agent:x:{USER_ID}:{USER_ID}:Threadsmith:{INSIDE.home}:/bin/sh\n",
    "group": f"agent:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "gitconfig": "[user]\n\tname = Threadsmith\n\temail = threadsmith@localhost\n",
    "lfs.sh": files(__package__).joinpath("lfs.sh").read_text(),
}


@dataclass(frozen=True)
class Survey:
    toolchains: Toolchains
    view: HostView
    """Of the toolchains, the system's folders and the project's own mounts."""
    view_for_git: HostView
    """With less of /etc."""
    env: Mapping[str, str] = field(default_factory=dict)
    """For confined commands."""


class HostViews:
    def __init__(self) -> None:
        self._surveys: TTLCache[tuple[Path, ...], Survey] = TTLCache(MOST_SURVEYS, FRESH_SECONDS)
        self._turn = threading.Lock()

    def survey(self, extra: tuple[Path, ...], hidden: Hidden) -> Survey:
        with self._turn:
            if not (known := self._surveys.get(extra)):
                found = find_toolchains(os.environ, Path.home())
                view = partial(quick_view, [*found.paths, *extra], [*found.roots, *extra], hidden, own=_ETC)
                full, trust = view(FROM_ETC), find_trust(os.environ, Path.home())
                full.files.update(trust.files)
                known = self._surveys[extra] = Survey(found, full, view(LINKING), trust.env)
            return known
