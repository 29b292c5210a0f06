"""Keeps files that hold secrets or conversations from the machine's other users, and from `git add`."""

import os
import re
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")
_OF_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def close_to_others(path: Path) -> None:
    """If it is there, and ours to change. A sticky folder, such as /tmp, is meant for everyone."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & _OF_OTHERS and not mode & stat.S_ISVTX:
            path.chmod(stat.S_IMODE(mode) & ~_OF_OTHERS)


def make_sqlite_private(file: Path) -> None:
    """Before it is opened: SQLite gives the files beside it the mode of this one."""
    # It must be new: closing a file that is in use would drop this process's locks on it.
    with suppress(OSError):
        file.touch(mode=0o600, exist_ok=False)
    for ending in SQLITE_ENDINGS:
        close_to_others(Path(f"{file.resolve()}{ending}"))
    with suppress(OSError):
        keep_out_of_git(file.parent, [file.name + ending for ending in SQLITE_ENDINGS])


def keep_out_of_git(folder: Path, names: Sequence[str], *, may_change_tracked: bool = True) -> bool:
    """Has git ignore these entries of a folder that lies in a clone, whether or not they exist yet.

    False if only a change to a tracked .gitignore would do that, and it may not be made.
    """
    folder = folder.resolve()
    if not (top := _clone_around(folder)) or _are_ignored(folder, names):
        return True
    # This list is the clone's own, so nothing shows as changed, and it holds on every branch.
    if own := _git(folder, "rev-parse", "--git-path", "info/exclude").rstrip("\n"):
        with suppress(OSError):
            _add_lines(folder / own, [_pattern((folder / name).relative_to(top)) for name in names])
    # A .gitignore can overrule it, and git won't work in another user's clone.
    if not _are_ignored(folder, names):
        if not may_change_tracked and is_tracked(folder / ".gitignore"):
            return False
        _add_lines(folder / ".gitignore", [_pattern(Path(name)) for name in names])
    return True


def is_tracked(file: Path) -> bool:
    file = file.resolve()
    folder = next(each for each in file.parents if os.access(each, os.F_OK))
    return bool(_clone_around(folder) and _git(folder, "ls-files", "--", f":(literal){file}"))


def _clone_around(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.access(each / ".git", os.F_OK)), None)


def _are_ignored(folder: Path, names: Sequence[str]) -> bool:
    asked = "".join(f"./{name}\0" for name in names)
    return _git(folder, "check-ignore", "--no-index", "-z", "--stdin", stdin=asked).count("\0") == len(names)


def _git(folder: Path, *arguments: str, stdin: str = "") -> str:
    # Without the user's own settings: whoever else works in the clone lacks their list of ignored files.
    command = ["git", "-c", "core.fsmonitor=", "-c", f"core.excludesFile={os.devnull}", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(command, cwd=folder, env=env, input=os.fsencode(stdin), capture_output=True)
    except OSError:
        return ""
    return os.fsdecode(done.stdout)


def _pattern(path: Path) -> bytes:
    return os.fsencode("/" + re.sub("[\r\n]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", path.as_posix())))


def _add_lines(file: Path, lines: Sequence[bytes]) -> None:
    """They go last, since a later line overrules an earlier one."""
    file.parent.mkdir(exist_ok=True)
    earlier = file.read_bytes() if file.exists() else b""
    rules = earlier.splitlines()
    last_exception = max((at for at, rule in enumerate(rules) if rule.startswith(b"!")), default=-1)
    if added := b"".join(line + b"\n" for line in lines if line not in rules[last_exception + 1 :]):
        with file.open("ab") as appended:
            appended.write(added if not earlier or earlier.endswith(b"\n") else b"\n" + added)
