"""Bun."""

import json
import re
import tomllib

from core.environment.managers.javascript.project import (
    JsManager,
    JsProject,
    JsSteps,
    as_digest,
    disagrees,
    provide,
)
from core.environment.managers.manager import Declared


async def _steps(project: JsProject) -> JsSteps:
    options = '--cache-dir "$CACHE_DIR/bun" --backend copyfile'
    install = f"bun install {'--frozen-lockfile' if project.lock_file else '--no-save'} {options}"
    return JsSteps(
        provide=provide("bun", project.pinned("bun") or "1"),
        download=f"{install} --ignore-scripts",
        compile=f"{install} --force",
        relock=f"bun install {options} --ignore-scripts",
        inputs=("/bunfig.toml",),
        runs_scripts=True,
    )


def _read_lock(text: str) -> Declared:
    # It is JSON with a comma after the last entry of each table.
    lock = json.loads(re.sub(r",(?=\r?\n *[}\]])", "", text))
    for member in lock["workspaces"].values():
        member.pop("version", None)
    return as_digest("locked packages", lock)


def _read_settings(text: str) -> Declared:
    install = tomllib.loads(text).get("install")
    return as_digest("settings", install) if install else Declared({})


BUN = JsManager(
    name="bun",
    lock_files=("bun.lock", "bun.lockb"),
    signs=("bunfig.toml",),
    steps=_steps,
    readers={"bun.lock": _read_lock, "bunfig.toml": _read_settings},
    failures={r"lockfile had changes, but lockfile is frozen": disagrees("Bun's lock file", "bun install")},
)
