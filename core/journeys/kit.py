"""Finds the browser, and builds the runner's own sandbox, which has nothing that the app can write."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from core.config.journeys import BrowserSettings
from core.errors import ThreadsmithError
from core.journeys import runner
from core.sandbox.launcher import Host
from core.sandbox.mounts import Hidden, host_mounts
from core.sandbox.processes import Program
from core.sandbox.sandbox import Access, Mount, Network

_NAMES = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome")
_LIBRARIES = ("jsonpath_rfc9535", "playwright")
_RUNNER = Path(runner.__file__).parent
# Debian's launcher reads its flags from here.
_FLAGS = Path("/etc/chromium.d")
_HOSTS = Path("/etc/hosts")


class NoBrowser(ThreadsmithError):
    """The message has the command that installs it."""


def find_chromium(settings: BrowserSettings) -> Path:
    found = next(filter(None, map(shutil.which, [settings.chromium] if settings.chromium else _NAMES)), None)
    commands = [] if find_spec("playwright") else [f"`{sys.executable} -m pip install playwright`"]
    if not found:
        named = f" (browser.chromium is {settings.chromium})" if settings.chromium else ""
        commands.append(f"`sudo apt install chromium`{named}")
    if commands or not found:
        raise NoBrowser(f"There is no browser. The operator installs it with {' and '.join(commands)}.")
    return Path(found).resolve()


def program(
    host: Host, orders: Mapping[str, object], needs: Sequence[Path], network: Network | None, scratch: Path
) -> Program:
    """`scratch` is used only where there is no sandbox."""
    python, stdin = Path(sys.executable).resolve(), json.dumps(orders).encode()
    libraries = {Path(spec.origin).parents[1] for spec in map(find_spec, _LIBRARIES) if spec and spec.origin}
    home = "/tmp" if host.sandbox.confined else str(scratch)
    env = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    env |= {"HOME": home, "TMPDIR": home, "PATH": os.defpath, "LANG": "C.UTF-8"}
    env["PYTHONPATH"] = os.pathsep.join(map(str, [_RUNNER.parents[2], *sorted(libraries)]))
    argv = [str(python), "-P", "-S", "-B", "-m", runner.__name__]
    own = [python, Path(sys.base_prefix), _RUNNER, _FLAGS, *libraries, *needs]
    mounts = [Mount(Access.EMPTY, Path("/tmp")), *host_mounts(own, (), _but_for(own, host.hidden))]
    mounts.append(Mount(Access.READ, _HOSTS, _HOSTS))
    return host.sandbox.confine(Program(argv, env, stdin=stdin), mounts, network)


def files_of(chromium: Path) -> Path:
    """Its own folder, unless other programs share that."""
    return chromium if chromium.parent.name == "bin" else chromium.parent


def _but_for(own: Sequence[Path], hidden: Hidden) -> Hidden:
    """The service may be installed inside its data folder, of which nothing else may show."""
    around = {path for path in hidden.paths if any(path.resolve() in each.resolve().parents for each in own)}
    return Hidden(hidden.paths - around, hidden.homes | around)
