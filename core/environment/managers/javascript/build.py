"""Finds out whether tests load built files, and what builds them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from core.environment.managers.javascript import lifecycle
from core.environment.managers.javascript.package import Package
from core.environment.managers.javascript.project import JsProject, in_folder
from core.environment.managers.javascript.suite import JsSuite, test_script
from core.environment.source import SourceTree

MOST_SAMPLED_TESTS = 60
DEEPEST_EXPORT = 6
_BUILD_SCRIPTS = ("build", "compile", "bundle", "tsc", "prepack", "prepublishOnly", "prepublish")
_TEST = re.compile(r"(?:(?:^|/)(?:tests?|specs?|__tests__)/.*|(?:^|[/._-])(?:tests?|spec))\.[cm]?[jt]sx?$")
_ASIDE = re.compile(
    r"(?:^|/)(?:node_modules|(?:__)?fixtures?(?:__)?|examples?|e2e)/|\.(?:d|test-d)\.[cm]?ts$"
)
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)\s{0,5}\(?\s{0,5}['"]([^'"\n]{1,200})['"]""")
_RELATIVE = re.compile(r"""['"`](\.{1,2}/[\w./-]{1,200})['"`]""")
_OUTPUT = re.compile(r"(?:dist|distribution|build|built|out|lib|esm?|cjs|umd|compiled)(?:-\w+)?")
_SETTINGS = re.compile(r"(?:(?:vite|vitest|jest)\.[\w.]*(?:config|workspace)[\w.]*)")
_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".json", "/index.js", "/index.ts", "/index.tsx")


async def infer_build(project: JsProject, suite: JsSuite) -> str:
    """In the order that people do it: what an install would have run, then the builds."""
    needed = await _loaded_when_built(project, suite)
    # A member without a script of its own is built by the top, which then builds the others too.
    if _build_script(project.top) and any(
        not _build_script(member) for member in project.members if member.folder in needed
    ):
        needed = {"."}
    installs, builds = [], []
    for package in [*_in_order(project.members), project.top]:
        own = [name for name in lifecycle.SCRIPTS if name in package.scripts]
        commands = (lifecycle.in_build(package, name, suite.runner) for name in own)
        installs += [in_folder(package, command) for command in commands if command]
        script = _build_script(package)
        if package.folder in needed and script and not any(_runs(package, name, script) for name in own):
            builds.append(in_folder(package, f"{suite.runner} run {script}"))
    return " &&\n".join(installs + builds)


def _build_script(package: Package) -> str:
    return next((name for name in _BUILD_SCRIPTS if name in package.scripts), "")


def _runs(package: Package, script: str, other: str) -> bool:
    ran = set(map(tuple, package.commands(script)))
    return all(tuple(words) in ran for words in package.commands(other))


async def _loaded_when_built(project: JsProject, suite: JsSuite) -> set[str]:
    """The folders of the packages whose built files the tests load."""
    if not suite.checks or builds_first(project.top):
        return set()
    folder, needed = project.folder, set()
    by_name = {package.name: package for package in project.packages}
    settings = await folder.text(*_settings_files(project))

    def is_loaded_built(package: Package) -> bool:
        return any(_is_built(folder, package, entry) for entry in _entries(package)[:1])

    def by_its_name(name: str) -> bool:
        return name in by_name and is_loaded_built(by_name[name]) and not _is_aliased(name, settings)

    for package in project.packages:
        if any(_is_built(folder, package, path) for path in _paths_in_test_script(package)):
            needed.add(package.folder)
        if package.folder == "." or test_script(package) or test_script(project.top):
            needed |= {by_name[name].folder for name in package.dependencies if by_its_name(name)}
    for path in _sample(folder):
        text, owner = await folder.read(path), _owner(project, path)
        for wanted in _IMPORT.findall(text):
            name = "/".join(wanted.split("/")[: 2 if wanted.startswith("@") else 1])
            target = posixpath.relpath(f"/{posixpath.dirname(path)}/{wanted}", f"/{owner.folder}")
            if not wanted.startswith("."):
                needed |= {by_name[name].folder} if by_its_name(name) else set()
            elif (
                is_loaded_built(owner) if target == "." else _is_built(folder, owner, target, is_import=True)
            ):
                needed.add(owner.folder)
        # Such as a program that the test starts.
        for wanted in _RELATIVE.findall(text):
            for start in (posixpath.dirname(path), owner.folder):
                target = posixpath.relpath(f"/{start}/{wanted}", f"/{owner.folder}")
                if (
                    target.endswith("js")
                    and target.startswith(("dist/", "build/"))
                    and _is_built(folder, owner, target)
                ):
                    needed.add(owner.folder)
    # A build loads the built files of what it depends on, whatever the tests' aliases say.
    queue = [package for package in project.packages if package.folder in needed]
    for package in queue:
        for other in (by_name[name] for name in package.dependencies if name in by_name):
            if other.folder not in needed and is_loaded_built(other):
                needed.add(other.folder)
                queue.append(other)
    return needed


def builds_first(package: Package) -> bool:
    script, build = test_script(package), _build_script(package)
    if not script:
        return False
    return bool(build and _runs(package, script, build)) or any(
        re.search(r"\bbuild\b", " ".join(words)) for words in package.commands(f"pre{script}")
    )


def _is_built(folder: SourceTree, package: Package, path: str, *, is_import: bool = False) -> bool:
    """Whether a build makes this file of the package. Some projects commit theirs."""
    first = (path := posixpath.normpath(path)).partition("/")[0]
    stem = package.path(re.sub(r"\.[cm]?jsx?$", "", path))
    if first in ("..", "node_modules"):
        return False
    if package.path(path) in folder.paths or any(f"{stem}{ending}" in folder.paths for ending in _ENDINGS):
        is_compiled = f"{stem}.js" in folder.paths and any(
            package.path(f"src/{stem.rpartition('/')[2]}{ending}") in folder.paths
            for ending in (".ts", ".js")
        )
        return first == "dist" or (is_compiled and bool(_OUTPUT.fullmatch(first)))
    # A missing file elsewhere may be text in a test about imports.
    return (
        not is_import or bool(_OUTPUT.fullmatch(first)) or path in map(posixpath.normpath, _entries(package))
    )


def _entries(package: Package) -> list[str]:
    """The files that importing it by name may load, the likeliest first."""

    def targets(value: object, depth: int) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict) and depth < DEEPEST_EXPORT:
            for key, each in value.items():
                if key.startswith(".") or key in ("node", "import", "require", "default"):
                    yield from targets(each, depth + 1)

    found = [*targets(package.get("exports"), 0), package.text("main"), package.text("module")]
    found += [package.text("bin"), *package.table("bin").values()]
    return [
        path for path in found if path and not path.endswith(".json") and ("*" not in path or "dist/" in path)
    ]


def _paths_in_test_script(package: Package) -> list[str]:
    """Such as the folder in `mocha dist/test`."""
    commands = package.commands(script) if (script := test_script(package)) else []
    runs = (
        words
        for words in commands
        if words[0] in ("node", "mocha", "ava", "tape", "tap", "c8", "nyc", "jest")
    )
    paths = (word.removeprefix("./") for words in runs for word in words[1:])
    return [path for path in paths if re.match(r"(?:dist|build|out)(?:/|$)|lib/.*test", path)]


def _settings_files(project: JsProject) -> list[str]:
    folders = {package.folder for package in project.packages}
    names = (
        posixpath.split(path) for path in project.folder.paths if "config" in path or "workspace" in path
    )
    found = [
        posixpath.join(folder, name)
        for folder, name in names
        if (folder or ".") in folders and _SETTINGS.fullmatch(name)
    ]
    return sorted(found, key=lambda path: (path.count("/"), path))[:MOST_SAMPLED_TESTS]


def _is_aliased(name: str, settings: str) -> bool:
    """Whether the test runner is told to take the package from its source."""
    scope = name.partition("/")[0]
    return bool(
        re.search(r"tsconfigPaths|pathsToModuleNameMapper|conditions\b", settings)
        or (re.search(r"alias|moduleNameMapper", settings) and "src" in settings and scope in settings)
    )


def _sample(folder: SourceTree) -> list[str]:
    tests = sorted(path for path in folder.paths if _TEST.search(path) and not _ASIDE.search(path))
    return tests[:: len(tests) // MOST_SAMPLED_TESTS + 1]


def _owner(project: JsProject, path: str) -> Package:
    holders = (member for member in project.members if path.startswith(f"{member.folder}/"))
    return max(holders, key=lambda member: len(member.folder), default=project.top)


def _in_order(members: Sequence[Package]) -> list[Package]:
    """Each after those that it depends on. Development dependencies often form a circle."""
    numbers = {member.name: number for number, member in enumerate(members)}
    for needs in ([each.dependencies for each in members], [each.table("dependencies") for each in members]):
        graph = {at: [numbers[name] for name in names if name in numbers] for at, names in enumerate(needs)}
        try:
            return [members[number] for number in TopologicalSorter(graph).static_order()]
        except CycleError:
            continue
    return list(members)
