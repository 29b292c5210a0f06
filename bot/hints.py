"""Hints that name a `threadsmith` command."""

import shlex
import shutil
import sys
from pathlib import Path


def with_program_path(hint: str) -> str:
    """After `make run` the program is in .venv and not on PATH, so a hint names it as it was started."""
    started, found = sys.argv[0], shutil.which("threadsmith")
    if found and Path(found).resolve() == Path(started).resolve():
        return hint
    return hint.replace("`threadsmith ", f"`{shlex.quote(started)} ")
