"""npm."""

import json

from core.environment.managers.javascript.project import (
    JsManager,
    JsProject,
    JsSteps,
    as_digest,
    disagrees,
    provide,
    read_lines,
)
from core.environment.managers.manager import Declared

# The Nodes on which each release runs. Any of them reads every format of the lock file.
_RUNS_ON = {"7": ">=10", "8": ">=12.13", "9": ">=14.17", "10": ">=18.17", "11": "^20.17 || >=22.9"}
_NEWEST_RUNS_ON = ">=24"
_REPEATED = ("name", "version", "license", "engines", "funding", "hasInstallScript")


async def _steps(project: JsProject) -> JsSteps:
    pinned = project.pinned("npm")
    major = pinned.partition(".")[0]
    is_usable = pinned and int(major) >= 7 and project.node.fits(_RUNS_ON.get(major, _NEWEST_RUNS_ON))
    unusable = f"package.json asks for npm {pinned}, which doesn't suit this Node, so Node's own npm is used."
    # 10.0 looks names up itself, even behind a proxy.
    version = major if pinned.startswith("10.0.") else pinned
    return JsSteps(
        provide=f"{provide('npm', version)} && hash -r" if is_usable else "",
        download=_leniently("npm ci" if project.lock_file else "npm install --no-package-lock"),
        compile="npm rebuild",
        relock=_leniently("npm install --package-lock-only"),
        env={"npm_config_force": "true"} if project.force else {},
        notes=(unusable,) if pinned and not is_usable else (),
    )


def _leniently(command: str) -> str:
    """Many projects install only with npm 6's rules for peers, and don't say so."""
    return f"{{ {command} --ignore-scripts || {command} --ignore-scripts --legacy-peer-deps; }}"


def _read_lock(text: str) -> Declared:
    lock = json.loads(text)
    if "packages" not in lock:
        return as_digest("locked packages", lock.get("dependencies"))
    packages = {
        path: entry if "node_modules/" in path else {key: entry[key] for key in entry if key not in _REPEATED}
        for path, entry in lock["packages"].items()
    }
    return as_digest("locked packages", packages)


NPM = JsManager(
    name="npm",
    lock_files=("npm-shrinkwrap.json", "package-lock.json"),
    signs=(),
    steps=_steps,
    readers={
        "package-lock.json": _read_lock,
        "npm-shrinkwrap.json": _read_lock,
        ".npmrc": read_lines("settings"),
    },
    failures={
        r"can only install packages when your package\.json and": disagrees(
            "package-lock.json", "npm install"
        ),
        r"can only install with an existing package-lock": (
            "package-lock.json can't be read. Run `npm install` and commit the lock file."
        ),
        r"code EJSONPARSE": "A package.json isn't valid JSON. Fix it and commit it.",
        r'code EUNSUPPORTEDPROTOCOL[\s\S]{0,200}?"(\w{1,20}:)"': (
            r"npm can't install `\1` dependencies. Name the right manager in packageManager in package.json."
        ),
    },
)
