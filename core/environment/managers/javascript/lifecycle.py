"""The scripts that a manager runs for the project's own packages as it installs.

An install is shared between versions of the source, so a script that reads the source belongs to the build.
"""

import re
from enum import Enum, auto
from shlex import join, quote

from core.environment.managers.javascript.package import Package
from core.environment.managers.javascript.project import JsProject

SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
NO_GIT_HOOKS = "HUSKY=0 LEFTHOOK=0 SKIP_INSTALL_SIMPLE_GIT_HOOKS=1"
_HOOKS = re.compile(r"husky|lefthook|git-?hooks|hooksPath|ghooks|pre-commit|yorkie|only-allow|vp config")
_GLUE = re.compile(
    r"(?:echo|true|false|exit|is-ci|test|\[|:|if|then|fi|cd|chmod|(?:npm|pnpm|yarn|bun) run)(?: |$)"
)
INSTALLS = re.compile(
    r"(?:npm|pnpm|yarn|bun)(?: -\S+(?: [^-\s]\S*)??)* (?:install|i|ci)(?: |$)"
    r"|yarn$|lerna bootstrap|.*playwright install"
)
_BUILDS = re.compile(
    r"(?:^|[ /])(?:build|compile|bundle|tsc|tsgo|tsup|tsdown|tshy|unbuild|rollup|rolldown|esbuild|webpack"
    r"|babel|swc|microbundle|pkgroll|bunchee|preconstruct|node-gyp|patch-package)(?:$|[ :.])"
)


class Purpose(Enum):
    NOTHING = auto()
    """Git hooks, or a check of the manager."""
    INSTALL = auto()
    BUILD = auto()
    UNKNOWN = auto()


def purpose(package: Package, script: str) -> Purpose:
    lines = [" ".join(words) for words in package.commands(script, with_pre_and_post=False)]
    if any(map(INSTALLS.match, lines)):
        return Purpose.INSTALL
    if any(_BUILDS.search(line) for line in lines if not _HOOKS.search(line)):
        return Purpose.BUILD
    is_idle = script == "preinstall" or all(_HOOKS.search(line) or _GLUE.match(line) for line in lines)
    return Purpose.NOTHING if is_idle else Purpose.UNKNOWN


def without_own_scripts(project: JsProject, command: str) -> str:
    """No manager has a switch that leaves out the project's scripts and runs its dependencies'.

    A dependency's script may want a host that isn't allowed, for a program that no test needs.
    So a failure here fails no install: the tests show whether it matters.
    """
    attempt = f"{command} || echo 'An install script failed. Going on without it.'"
    hidden = [(package, names) for package in project.packages if (names := _hidden(package))]
    if not hidden:
        return f"{{ {attempt}; }}"
    files = join(package.path("package.json") for package, _ in hidden)
    deletions = ""
    for package, names in hidden:
        keys = " ".join(f"scripts.{name}" for name in names)
        where = "" if package.folder == "." else f" --prefix {quote(package.folder)}"
        force = " --force" if package.get("devEngines") else ""
        deletions += f"npm pkg delete {keys}{where}{force} &&\n"
    return (
        f"tar -cf ~/kept.tar {files} &&\n{deletions}{{ {attempt}; }} &&\ntar -xf ~/kept.tar && rm ~/kept.tar"
    )


def _hidden(package: Package) -> list[str]:
    # Git hooks do no harm, since the install's .git is thrown away. A failing preinstall would stop the rest.
    return [
        name
        for name in SCRIPTS
        if name in package.scripts
        and (does := purpose(package, name)) is not Purpose.INSTALL
        and (does is not Purpose.NOTHING or name == "preinstall")
    ]


def in_build(package: Package, script: str, runner: str) -> str:
    """The command that runs it as part of the build. Empty if it has no place there."""
    has_hooks = any(_HOOKS.search(" ".join(words)) for words in package.commands(script))
    command = f"{NO_GIT_HOOKS} " * has_hooks + f"{runner} run {script}"
    # An unknown one may generate what tests need, or only want the network.
    commands = {Purpose.BUILD: command, Purpose.UNKNOWN: f"{{ {command} || true; }}"}
    return commands.get(purpose(package, script), "")
