"""Yarn 1, and the later releases that are called Berry."""

import re
from collections import Counter

from core.environment.managers.javascript.project import (
    JsManager,
    JsProject,
    JsSteps,
    disagrees,
    provide,
    read_lines,
)

MOST_ORIGINS = 3
# Berry rewrites a lock file of another format, which an immutable install refuses.
_WRITTEN_BY = {"4": "2", "5": "3.1", "6": "3", "7": "4.0", "8": "4.13", "9": "4.14"}
_PUBLIC_ORIGIN = re.compile(
    r'^  resolved "(https?://registry\.[a-z]{1,30}\.[a-z]{2,3})/[^/@]+/-/', re.MULTILINE
)


async def _steps(project: JsProject) -> JsSteps:
    lock, pinned = await project.lock(), project.pinned("yarn")
    settings = await project.folder.read(".yarnrc.yml")
    form = re.search(r"^__metadata:\r?\n  version: (\d+)", lock, re.MULTILINE)
    is_berry = not pinned.startswith(("0.", "1.")) if pinned else bool(form or (settings and not lock))
    if not is_berry:
        return await _classic(project, lock, pinned or "1")
    # The registry lacks a few of Berry's patch releases.
    version = pinned.rpartition(".")[0] or _WRITTEN_BY.get(form[1] if form else "", "4")
    return _berry(project, settings, "2" if version.startswith("2.") else version)


def _berry(project: JsProject, settings: str, version: str) -> JsSteps:
    own = re.search(r"^yarnPath: *['\"]?(?:\./)?([^'\"\r\n]+)", settings, re.MULTILINE)
    has_own = own and own[1].strip() in project.folder.paths
    # Any Yarn hands over to the release that the repository holds.
    any_yarn = "{ yarn --version >/dev/null 2>&1 || npm install --global --prefix ~/.local yarn@1; }"
    # Plug'n'Play loads packages from Yarn's cache, which must then stay in the home folder.
    is_linked = re.search(r"^nodeLinker: *['\"]?(?:node-modules|pnpm)", settings, re.MULTILINE)
    cache = (
        'YARN_GLOBAL_FOLDER="$CACHE_DIR/yarn" YARN_NM_MODE=classic ' if is_linked and version != "2" else ""
    )
    mutable = "YARN_ENABLE_IMMUTABLE_INSTALLS=false "
    install = f"{cache}yarn install --immutable" if project.lock_file else f"{cache}{mutable}yarn install"
    skip = "--skip-builds" if version == "2" else "--mode=skip-build"
    return JsSteps(
        provide=any_yarn if has_own else provide("yarn", version, "@yarnpkg/cli-dist"),
        # It reads no proxy from the usual variables.
        prelude='export YARN_HTTP_PROXY="$http_proxy" YARN_HTTPS_PROXY="$https_proxy"',
        download=f"{install} {skip}",
        compile=install,
        relock=f"{cache}{mutable}yarn install {skip}",
        inputs=("/.yarnrc.yml", "/.yarn/releases/", "/.yarn/plugins/", "/.yarn/patches/"),
        env={"YARN_IGNORE_PATH": "1"} if own and not has_own else {},
        runs_scripts=True,
    )


async def _classic(project: JsProject, lock: str, version: str) -> JsSteps:
    install = 'yarn install --ignore-scripts --registry "$registry" --cache-folder "$CACHE_DIR/yarn"'
    download = f"{install} {'--frozen-lockfile' if project.lock_file else '--no-lockfile'}"
    relock = install
    # The lock file holds each package's address, which a machine with a mirror may not reach.
    settings = await project.folder.text(".npmrc", ".yarnrc")
    counted = Counter(_PUBLIC_ORIGIN.findall(lock)).most_common(MOST_ORIGINS)
    if origins := [origin for origin, _ in counted if origin not in settings]:
        there = f'-E "s#{"|".join(sorted(origins))}#${{registry%/}}#" yarn.lock'
        download = f"sed -i.kept {there} && {download} && mv yarn.lock.kept yarn.lock"
        relock = f'sed -i {there} && {install} && sed -i "s#${{registry%/}}/#{origins[0]}/#" yarn.lock'
    return JsSteps(
        # Otherwise it refuses even to run a script on a Node that the project doesn't name.
        provide=f"{provide('yarn', version)} && echo 'ignore-engines true' >> ~/.yarnrc",
        prelude=f"registry=$(npm config get registry{project.force})",
        download=download,
        compile=f"npm rebuild{project.force}",
        relock=relock,
        inputs=("/.yarnrc",),
        problem=_unlocked(project, lock) if project.lock_file else "",
    )


def _unlocked(project: JsProject, lock: str) -> str:
    """Yarn 1 checks only the top package against a frozen lock file."""
    heads = (line.rstrip(":") for line in lock.splitlines() if line[:1] not in " #")
    locked = {key.strip('"') for head in heads for key in head.split(", ")}
    own = {package.name for package in project.packages}
    for member in project.members:
        wanted = (
            member.table("devDependencies")
            | member.table("dependencies")
            | member.table("optionalDependencies")
        )
        for name, version in wanted.items():
            if name not in own and re.match(r"[\^~\d]", version) and f"{name}@{version}" not in locked:
                return disagrees("yarn.lock", "yarn install")
    return ""


YARN = JsManager(
    name="yarn",
    lock_files=("yarn.lock",),
    signs=(".yarnrc.yml", ".yarnrc"),
    steps=_steps,
    readers={
        "yarn.lock": read_lines("locked packages"),
        ".yarnrc": read_lines("settings"),
        ".yarnrc.yml": read_lines("settings"),
    },
    failures={
        r"Your lockfile needs to be updated|YN0028": disagrees("yarn.lock", "yarn install"),
    },
)
