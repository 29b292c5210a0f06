"""Go's standard library, compiled once. In each new environment that would take longer than all the rest."""

import fcntl
import os
import subprocess
from functools import cache
from pathlib import Path

from tests.support import server_program

FOLDER = Path.home() / ".cache/threadsmith-tests/go"
# Only installs have CACHE_DIR. Go adds what it compiles beside the links, and must be able to write trim.txt.
_LINK = """\
if [ -n "$CACHE_DIR" ] && [ ! -e ~/.cache/go-build ]; then
    mkdir -p ~/.cache && cp -rs "${BASH_ENV%/*}/build" ~/.cache/go-build && rm -f ~/.cache/go-build/trim.txt
fi
"""
_FILES = {
    "link.sh": _LINK,
    "go.mod": "module library\n\ngo 1.19\n",
    "a_test.go": 'package library\n\nimport "testing"\n\nfunc TestA(t *testing.T) {}\n',
}


def compiled_library():
    """Project settings with which a setup in the sandbox finds it in its own build cache."""
    build_cache()
    return {"mounts": [str(FOLDER)], "env": {"BASH_ENV": str(FOLDER / "link.sh")}}


@cache
def build_cache():
    """The variable for a Go that runs outside the sandbox."""
    variable = {"GOCACHE": str(FOLDER / "build")}
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, text in _FILES.items():
            # Another worker's setup may be reading it.
            if not (path := FOLDER / name).exists() or path.read_text() != text:
                path.write_text(text)
        env = {"PATH": os.environ["PATH"], "HOME": str(FOLDER)} | variable
        subprocess.run([server_program("go"), "test", "-exec", "true"], cwd=FOLDER, env=env, check=True)
    return variable
