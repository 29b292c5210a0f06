"""Works out a project's checks from the files of its configured branch."""

import json
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

from core.config.checks import Check

MOST_FOLDERS = 8
MOST_SAMPLED_TESTS = 5
DEEPEST_FOLDER = 2
_MANIFESTS = {"pyproject.toml", "setup.py", "requirements.txt", "package.json", "go.mod", "Cargo.toml"}
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_NODE_TEST = re.compile(r"(?:^test/.*|[._-]test)\.[cm]?js$")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt")
_FIND_PYTHON = (
    'for env in venv .venv "${UV_PROJECT_ENVIRONMENT:-.venv}"; do\n'
    '  if [ -x "$env/bin/python" ]; then PATH="$(cd "$env" && pwd)/bin:$PATH"; fi\n'
    "done\n"
)
_PYTEST_REPORT, _NODE_REPORT = ".threadsmith-pytest.xml", ".threadsmith-node.xml"
_NODE_TEST_RUNNER = (
    "--test --test-reporter=tap --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={_NODE_REPORT}"
)
Read = Callable[[str], Awaitable[str]]


@dataclass(frozen=True)
class Folder:
    paths: Collection[str]
    read: Read

    async def text(self, *names: str) -> str:
        return "\n".join([await self.read(name) for name in names if name in self.paths])

    def below(self, name: str) -> "Folder":
        paths = {path.removeprefix(f"{name}/") for path in self.paths if path.startswith(f"{name}/")}
        return Folder(paths, lambda path: self.read(f"{name}/{path}"))


async def infer(top: Folder) -> list[Check]:
    """A project with no manifest at its top is taken for several projects, each in its folder."""
    if _MANIFESTS.isdisjoint(top.paths):
        parts = [_moved(check, name) for name in _parts(top) for check in await _by_language(top.below(name))]
        if parts:
            return parts
    return await _by_language(top) or await _make(top)


def _parts(top: Folder) -> list[str]:
    manifests = (PurePosixPath(path) for path in top.paths if path.rpartition("/")[2] in _MANIFESTS)
    folders = {path.parent for path in manifests if len(path.parts) <= DEEPEST_FOLDER + 1}
    plain = (str(folder) for folder in folders if folders.isdisjoint(folder.parents))
    return sorted(name for name in plain if re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_./-]{0,50}", name))[
        :MOST_FOLDERS
    ]


def _moved(check: Check, folder: str) -> Check:
    name = f"{folder.replace('/', '.').lower()}-{check.name}"
    return check.model_copy(update={"name": name, "cwd": folder, "paths": (f"/{folder}/",)})


async def _by_language(folder: Folder) -> list[Check]:
    checks = [await _python(folder), await _node(folder)]
    if "go.mod" in folder.paths:
        checks.append(Check(name="go", run="go test -v -count=1 ./..."))
    if "Cargo.toml" in folder.paths:
        checks.append(Check(name="cargo", run="cargo test --workspace --no-fail-fast"))
    return [check for check in checks if check]


async def _python(folder: Folder) -> Check | None:
    if not (tests := sorted(path for path in folder.paths if _PYTHON_TEST.search(path))):
        return None
    python = _FIND_PYTHON + ("poetry run python" if "poetry.lock" in folder.paths else "python3")
    samples = [await folder.read(path) for path in tests[:MOST_SAMPLED_TESTS]]
    wants_pytest = (
        any(path.endswith(("conftest.py", "pytest.ini")) for path in folder.paths)
        or "pytest" in await folder.text(*_PYTHON_SETTINGS)
        or any("pytest" in text or "TestCase" not in text for text in samples)
    )
    if wants_pytest:
        run = f"{python} -m pytest --continue-on-collection-errors --junitxml={_PYTEST_REPORT}"
        return Check(name="pytest", run=run, junit=_PYTEST_REPORT)
    if "manage.py" in folder.paths:
        return Check(name="django", run=f"{python} manage.py test -v 2")
    # Discovery doesn't enter a folder that is no package.
    home = tests[0].partition("/")[0]
    start = f" -s {home}" if home in ("test", "tests") and f"{home}/__init__.py" not in folder.paths else ""
    return Check(name="unittest", run=f"{python} -m unittest discover -v{start}")


async def _node(folder: Folder) -> Check | None:
    if "package.json" not in folder.paths:
        return None
    scripts = _scripts(await folder.read("package.json"))
    script = scripts.get("test", "")
    if not script or "no test specified" in script:
        if not any(map(_NODE_TEST.search, folder.paths)):
            return None
        script = "node --test"
    plain = re.fullmatch(r"(node (?:[\w=./@-]+ ){0,10}?)--test((?: [^\n\0;&|<>$`]{0,500})?)", script)
    if plain and "--test-reporter" not in script and not {"pretest", "posttest"} & set(scripts):
        # The script itself, so that the package.json which is being checked has no say.
        return Check(name="node", run=f"{plain[1]}{_NODE_TEST_RUNNER}{plain[2]}", junit=_NODE_REPORT)
    if re.fullmatch(r"vitest[\w =.-]*", script):
        reporters = f"--reporter=default --reporter=junit --outputFile.junit={_NODE_REPORT}"
        return Check(name="vitest", run=f"npm test -- {reporters}", junit=_NODE_REPORT)
    manager = "yarn" if "yarn.lock" in folder.paths and ".yarnrc.yml" in folder.paths else "npm"
    return Check(name=manager, run=f"{manager} test")


def _scripts(manifest: str) -> dict[str, str]:
    try:
        match json.loads(manifest):
            case {"scripts": dict(scripts)}:
                return {name: text.strip() for name, text in scripts.items() if isinstance(text, str)}
    except (ValueError, RecursionError):
        return {}
    return {}


async def _make(folder: Folder) -> list[Check]:
    makefile = await folder.text("GNUmakefile", "makefile", "Makefile")
    targets = [name for name in ("test", "check") if re.search(rf"^{name} *:(?!=)", makefile, re.MULTILINE)]
    return [Check(name="make", run=f"make {target}") for target in targets[:1]]
