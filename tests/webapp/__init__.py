"""A small shop with one button, for journeys."""

import os
import shutil
from pathlib import Path

from tests.support import require

FILES = {path.name: path.read_text() for path in (Path(__file__).parent / "sample").glob("*.*")}
APP = {"run": "exec python3 server.py", "step_timeout": "5s"}


def require_chromium():
    require(shutil.which("chromium"), "Chromium is not installed")


def mermaid_script():
    """`.ci/run` shows how to get it."""
    return os.environ.get("THREADSMITH_TEST_MERMAID")
