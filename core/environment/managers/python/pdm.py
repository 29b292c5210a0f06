"""PDM."""

import tomllib

from packaging.utils import canonicalize_name

from core.environment.managers.manager import Declared
from core.environment.managers.python.automation import Automation
from core.environment.managers.python.documents import digest, load, strings
from core.environment.managers.python.interpreter import Interpreter
from core.environment.managers.python.project import (
    DEVELOPMENT_WORDS,
    PythonProject,
    for_tests,
    locked_extras,
    named,
    packages_in,
)
from core.environment.managers.python.requirements import names
from core.environment.managers.python.steps import PythonManager, PythonSteps, options

LOCK_FILE = "pdm.lock"
_SETTINGS = 'export PDM_CACHE_DIR="${CACHE_DIR:-$HOME/.cache}/pdm"'
# Neither a missing pinned version nor a Python that was saved in the repository may lead away from .venv.
_ENV = {"PDM_CHECK_UPDATE": "false", "PDM_USE_PYTHON_VERSION": "false", "PDM_IGNORE_SAVED_PYTHON": "1"}


async def _steps(project: PythonProject, automation: Automation, python: Interpreter) -> PythonSteps:
    is_locked = LOCK_FILE in project.folder.paths
    chosen = {
        *for_tests(project.groups),
        *(locked_extras(project) if is_locked else for_tests(project.extras)),
    }
    if in_lock := strings(await load(project.folder, LOCK_FILE), "metadata", "groups"):
        # PDM refuses a group that was left out of the lock file.
        locked = set(map(canonicalize_name, in_lock))
        chosen = {
            name
            for name in (*chosen, *named(project.groups, DEVELOPMENT_WORDS))
            if canonicalize_name(name) in locked
        }
    install = f"pdm install{' --check' * is_locked} --frozen-lockfile{options('--group', sorted(chosen))}"
    return PythonSteps(
        # Some packages ship files that don't compile.
        install=[_SETTINGS, install, "{ .venv/bin/python -m compileall -qq -j0 .venv/lib || true; }"],
        packages=names(project.dependencies)
        | packages_in(project.groups, chosen)
        | packages_in(project.extras, chosen),
        relock=f"{_SETTINGS} && pdm lock --update-reuse",
        inputs=["pdm.toml"],
        env=_ENV,
    )


def read_lock(text: str) -> Declared:
    return Declared({"locked versions": digest(tomllib.loads(text))})


PDM = PythonManager(
    "PDM",
    _steps,
    program="pdm",
    lock_file=LOCK_FILE,
    can_install=lambda project: "project" in project.pyproject,
    is_named=lambda project: bool(
        {"dev-dependencies", "source", "resolution", "scripts"} & set(project.tool("pdm"))
    ),
    # PDM 2.29 allows hishel 2, and crashes with it.
    packages=("pdm", "hishel<2"),
)
