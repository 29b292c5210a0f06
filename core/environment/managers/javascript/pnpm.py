"""pnpm."""

import re

from core.environment.managers.javascript.package import setting_entries
from core.environment.managers.javascript.project import (
    JsManager,
    JsProject,
    JsSteps,
    disagrees,
    provide,
    read_lines,
)
from core.environment.managers.javascript.versions import satisfies
from core.environment.managers.javascript.workspaces import PNPM_WORKSPACE
from core.environment.managers.manager import Declared
from core.environment.managers.manifest_parsing import parse_yaml

_RUNS_ON = {6: "<20", 7: ">=14.6", 8: ">=16.14", 9: ">=18.12", 10: ">=18.12", 11: ">=22.13", 12: ">=18"}
# The releases that read each format of the lock file, the likeliest first.
_READ_BY = {"5": (7,), "6": (8,), "9": (10, 9, 11, 12)}
_WITHOUT_LOCK = (10, 9, 11, 12, 8, 7)
# These can download nothing on Node 20 or later.
_BROKEN = "<7.33.0 || >=8.0.0 <8.4.0"


async def _steps(project: JsProject) -> JsSteps:
    lock, pinned = await project.lock(), project.pinned("pnpm")
    version = _version(project, lock, await project.folder.read(PNPM_WORKSPACE))
    # Otherwise it would go to the network for the pinned version, or to install before each script.
    settings = {"verify_deps_before_run": "false"}
    is_new = int(version.partition(".")[0]) >= 11
    if version != pinned and (pinned or project.allowed("pnpm")):
        old = {"manage_package_manager_versions": "false", "package_manager_strict": "false"}
        settings |= {"pm_on_fail": "ignore"} if is_new else old
    if is_new:
        settings["runtime_on_fail"] = "ignore"
    elif "verifyDepsBeforeRun" not in await project.folder.read(PNPM_WORKSPACE):
        # npm warns about each such variable, and here this is the default.
        del settings["verify_deps_before_run"]
    store = '--store-dir "$CACHE_DIR/pnpm"'
    frozen = "--frozen-lockfile" if project.lock_file else "--no-lockfile"
    other = f"package.json asks for pnpm {pinned}, which doesn't run on this Node, so pnpm {version} is used."
    return JsSteps(
        provide=provide("pnpm", version),
        download=f"pnpm install {frozen} --ignore-scripts {store} --package-import-method clone-or-copy",
        compile=f"pnpm rebuild --recursive --pending {store}",
        relock=f"pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts {store}",
        inputs=(f"/{PNPM_WORKSPACE}", "/.pnpmfile.*"),
        env={f"{'pnpm' if is_new else 'npm'}_config_{name}": value for name, value in settings.items()},
        notes=(other,) if pinned and version != pinned else (),
    )


def _version(project: JsProject, lock: str, settings: str) -> str:
    def runs(major: int) -> bool:
        return project.node.fits(_RUNS_ON.get(major, ">=22"))

    if pinned := project.pinned("pnpm"):
        major = int(pinned.partition(".")[0])
        if runs(major) and not (satisfies(pinned, _BROKEN) and project.node.fits(">=20")):
            return pinned
        return str(next((each for each in _RUNS_ON if each >= major and runs(each)), pinned))
    found = re.search(r"^lockfileVersion: ['\"]?(\d+)", lock, re.MULTILINE)
    majors = _READ_BY.get(found[1], (12,)) if found else _WITHOUT_LOCK
    # Format 9 spans four releases, which write patches and checksums each in its own way.
    if lock.startswith("---") or re.search(r"^patchedDependencies:\r?\n  .*: \w+\r?$", lock, re.MULTILINE):
        majors = (11, 12)
    elif 9 in majors and re.search(r"^(?:    hash|\w+Checksum): [a-z\d]{26,32}\r?$", lock, re.MULTILINE):
        majors = (9,)
    elif 11 in majors and "allowBuilds" in settings:
        majors = (11, 12, 10)
    allowed = project.allowed("pnpm")
    named = re.findall(r"\d+\.\d+\.\d+", allowed[:100])
    options = [(str(major), f"{major}.999.0") for major in majors if runs(major)]
    options += [(each, each) for each in named if int(each.partition(".")[0]) in filter(runs, majors)]
    fitting = [version for version, sample in options if satisfies(sample, allowed)]
    return (fitting or [version for version, _ in options] or [str(majors[0])])[0]


def _read_workspace(text: str) -> Declared:
    settings = parse_yaml(text)
    members = settings.pop("packages", None)
    entries = (setting_entries(key, value) for key, value in settings.items())
    return Declared({name: value for each in entries for name, value in each.items()}, members)


PNPM = JsManager(
    name="pnpm",
    lock_files=("pnpm-lock.yaml",),
    signs=(PNPM_WORKSPACE,),
    steps=_steps,
    readers={"pnpm-lock.yaml": read_lines("locked packages"), PNPM_WORKSPACE: _read_workspace},
    failures={
        r"ERR_PNPM_(?:OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH|LOCKFILE_MISSING_DEPENDENCY)": disagrees(
            "pnpm-lock.yaml", "pnpm install"
        ),
        r"ERR_PNPM_(?:BROKEN_LOCKFILE|NO_LOCKFILE|(?:FROZEN_)?LOCKFILE_(?:BREAKING|WITH_OUTDATED))": (
            "pnpm can't read pnpm-lock.yaml. Run `pnpm install` and commit the lock file, "
            "and name pnpm's version in packageManager in package.json."
        ),
    },
)
