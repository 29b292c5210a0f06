"""JavaScript and TypeScript: picks a folder's package manager, and puts its install together."""

import posixpath
import re
from dataclasses import replace
from shlex import quote

from core.environment.machine import Machine
from core.environment.managers.javascript import lifecycle
from core.environment.managers.javascript.build import builds_first, infer_build
from core.environment.managers.javascript.bun import BUN
from core.environment.managers.javascript.linters import TYPE_CHECKERS, find_linters
from core.environment.managers.javascript.npm import NPM
from core.environment.managers.javascript.package import Package, read_package_json
from core.environment.managers.javascript.pnpm import PNPM
from core.environment.managers.javascript.project import JsManager, JsProject, JsSteps
from core.environment.managers.javascript.suite import infer_suite, test_script
from core.environment.managers.javascript.versions import choose_node, unmet_engines
from core.environment.managers.javascript.workspaces import is_member, member_patterns, read_members
from core.environment.managers.javascript.yarn import YARN
from core.environment.managers.manager import Ecosystem, Install
from core.environment.source import SourceTree

MANAGERS = {manager.name: manager for manager in (NPM, PNPM, YARN, BUN)}
_PLAIN_PATH = re.compile(r"[\w@][\w@./+-]{0,200}")
_ENV = {
    # Corepack's stand-ins would download a manager from a host of their own.
    "COREPACK_ENABLE_NETWORK": "0",
    "COREPACK_ENABLE_AUTO_PIN": "0",
}
# These fetch a browser from hosts that are no registry, and their failure would stop the other scripts.
_NO_BROWSERS = {
    "cypress": "CYPRESS_INSTALL_BINARY=0",
    "puppeteer": "PUPPETEER_SKIP_DOWNLOAD=1",
    "electron": "ELECTRON_SKIP_BINARY_DOWNLOAD=1",
}
_NO_VERSION = (
    "The project asks for {} that the registry lacks. Correct it in package.json, or add it to the registry."
)
_NO_PACKAGE = (
    "The project asks for {} that the registry lacks. Add it there, or if it is private, name its registry "
    "in the repository's .npmrc and its token in `setup_secrets`."
)
_FAILURES = {
    r"code E40[13]\b|code ENEEDAUTH|ERR_PNPM_FETCH_40[13]|YN0041|Request failed \\?\"401|GET \S+ - 401": (
        "A package registry wants credentials. Read its token from a variable in the repository's .npmrc, "
        "and name that variable in `setup_secrets`."
    ),
    r"(?:Failed to replace env in config: \$\{|Environment variable not found \()(\w{1,60})": (
        r"The repository's settings need the variable \1. Name it in `setup_secrets`."
    ),
    r"code EBADENGINE|code EBADDEVENGINES|ERR_PNPM_UNSUPPORTED_ENGINE|requires at least Node": (
        "The project or a dependency refuses this version of Node or of the package manager. "
        "Install the Node that it asks for, or set `image`."
    ),
    r"getaddrinfo (?:EAI_AGAIN|ENOTFOUND) ([\w.-]{1,100})": (
        r"A step tried to reach \1 without the proxy, the only way out. Type !setup, or give `setup`."
    ),
    r"No matching version found for ([\w@/.^~<>=*-]{0,100}[\w*])": _NO_VERSION.format(r"a version, \1,"),
    r"No version matching|No candidates found|Couldn't find any versions for": _NO_VERSION.format(
        "a version"
    ),
    r"(?:404 Not Found - GET|FETCH_404\W{1,9}GET|GET(?= \S{1,500} - 404)) \S{1,400}/([\w@%.-]{1,100})": (
        _NO_PACKAGE.format(r"a package, \1,")
    ),
    r"code E404|Request failed \\?\"404|Response Code: 404|: Not found\"": _NO_PACKAGE.format("a package"),
}


async def detect(folder: SourceTree, machine: Machine) -> Install | None:
    if "package.json" not in folder.paths:
        return None
    try:
        top = Package.parse(await folder.read("package.json"))
    except ValueError as error:
        problem = f"package.json can't be read ({error}). Fix it and commit it."
        return Install("npm", inputs=("/package.json",), problem=problem)
    if await is_member(folder, top):
        return None
    manager, problem = _choose_manager(folder, top)
    patterns = await member_patterns(folder, top)
    lock_file = next((name for name in manager.lock_files if name in folder.paths), None)
    node = await choose_node(folder, top, machine)
    project = JsProject(folder, top, await read_members(folder, patterns), node, lock_file)
    steps, called = await manager.steps(project), _managers_in_scripts(project)
    needs_own = steps.runs_scripts or manager.name in called or project.force
    is_berry = manager is YARN and steps.runs_scripts
    # Types may come from what the test script builds, which a check beside it would find half made.
    entangled = TYPE_CHECKERS if builds_first(top) else ()
    suite = await infer_suite(project, manager.name if needs_own else "npm", entangled, is_berry=is_berry)
    if not (node.toolchain or machine.is_image or (manager is BUN and await machine.usual("bun"))):
        problem = "This machine has no Node. Install Node with npm, or set `image`."
    others = [
        (await MANAGERS[name].steps(replace(project, lock_file=None))).provide
        for name in sorted(called - {manager.name, "npm"})
    ]
    has_packages = any(package.dependencies for package in project.packages) or bool(project.members)
    is_needed = has_packages or suite.runner != "npm"
    first = [steps.provide, steps.prelude] if is_needed else []
    return Install(
        manager=manager.name,
        lock_file=lock_file,
        setup=_script(*first, *others, *((steps.download, _compile(project, steps)) if is_needed else ())),
        relock=_script(*first, steps.relock) if lock_file and is_needed else "",
        build=await infer_build(project, suite),
        checks=suite.checks,
        linters=await find_linters(project, suite.lints, entangled, is_berry=is_berry),
        inputs=(
            *("/package.json", "/.npmrc", *(f"/{name}" for name in manager.lock_files), *steps.inputs),
            *(pattern for pattern in patterns if not pattern.startswith("!")),
            *_local_inputs(project, manager),
        ),
        env={**_ENV, **steps.env, **await _engines(project)} if is_needed else {},
        path=node.path,
        notes=(*node.notes, *steps.notes, *suite.notes),
        hints=unmet_engines(node, await folder.read(lock_file)) if lock_file and not node.notes else (),
        problem=problem or steps.problem,
    )


def _script(*commands: str) -> str:
    return " &&\n".join(filter(None, commands))


def _choose_manager(folder: SourceTree, top: Package) -> tuple[JsManager, str]:
    """Also returns the problem, if nothing says which is meant."""
    name = top.text("packageManager").partition("@")[0] or top.dev_engine("packageManager").name
    named = MANAGERS.get(name)
    locks = {name: each for each in MANAGERS.values() for name in each.lock_files if name in folder.paths}
    locked = list(locks.values())
    if named and (named in locked or not locked):
        return named, ""
    if len({each.name for each in locked}) > 1:
        return locked[0], (
            f"There are lock files of several package managers ({', '.join(locks)}). "
            "Delete those that aren't used, or name the manager in packageManager in package.json."
        )
    signed = [each for each in MANAGERS.values() if any(sign in folder.paths for sign in each.signs)]
    return [*locked, *signed, NPM][0], ""


def _managers_in_scripts(project: JsProject) -> set[str]:
    """Those that testing or building calls."""
    programs = {
        words[0]
        for package in project.packages
        for script in (test_script(package) or "test", "build", "postinstall", "prepare")
        for words in package.commands(script)
    }
    return programs & set(MANAGERS)


def _compile(project: JsProject, steps: JsSteps) -> str:
    names = {name for package in project.packages for name in package.dependencies}
    variables = [setting for name, setting in _NO_BROWSERS.items() if name in names]
    # node-gyp would download the headers that came with Node.
    if (node := project.node.toolchain) and (node.folder.parent / "include/node/node.h").exists():
        variables.append(f"npm_config_nodedir={quote(str(node.folder.parent))}")
    return lifecycle.without_own_scripts(project, " ".join([*variables, steps.compile]))


async def _engines(project: JsProject) -> dict[str, str]:
    """A note names a Node that is missing, and the tests show whether it matters."""
    is_strict = re.search(r"^engine-strict *= *true", await project.folder.read(".npmrc"), re.MULTILINE)
    return {"npm_config_engine_strict": "false"} if is_strict else {}


def _local_inputs(project: JsProject, manager: JsManager) -> list[str]:
    """What is copied into node_modules, so that a change to it needs another install. npm links folders."""
    found = [] if manager is NPM else ["/patches/"] * (manager is not YARN)
    for package in project.packages:
        for wanted in package.dependencies.values():
            if wanted.startswith(("file:", "./", "../")):
                path = posixpath.normpath(package.path(wanted.removeprefix("file:")))
                is_linked = manager is NPM and path not in project.folder.paths
                found += [f"/{path}{'/package.json' * is_linked}"] if _PLAIN_PATH.fullmatch(path) else []
    return found


ECOSYSTEM = Ecosystem(
    manifests=("package.json",),
    detect=detect,
    readers={"package.json": read_package_json}
    | {pattern: reader for each in MANAGERS.values() for pattern, reader in each.readers.items()},
    failures={pattern: line for each in MANAGERS.values() for pattern, line in each.failures.items()}
    | _FAILURES,
)
