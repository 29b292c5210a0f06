"""What is inferred from a Python project's files, without running any of it."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tomli_w import dumps

from core.environment.inference import infer
from core.environment.machine import Machine, Toolchain
from core.environment.managers.python.ecosystem import ECOSYSTEM, detect
from core.environment.source import SourceTree

SEEDED = settings(derandomize=True, deadline=None, max_examples=80, database=None)
PYTEST = {"tests/test_a.py": "def test_a(): pass\n"}
UNITTEST = {"tests/test_a.py": "class A(TestCase):\n    def test_a(self): pass\n"}
PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "shop"\nversion = "1.0"\n'
MANAGE = 'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site.settings")'
TOX = """[tox]
envlist = py{310,311}-dj{42,52}, py312-dj60, py311-djmain, lint
[testenv]
deps =
    pytest  # the runner
    dj42: Django==4.2.*
    dj{52,60}: Django>=5.2
    djmain: https://example.test/django.tar.gz
    !py311: tomli
"""
UV_LOCK = """version = 1
[[package]]
name = "shop"
version = "1.0"
source = { editable = "." }
[package.metadata]
requires-dist = [{ name = "tax-rates", specifier = ">=1,<3" }]
[[package]]
name = "tax-rates"
version = "2.0"
"""


class Pythons(Machine):
    def __init__(self, *versions, has_pytest=False):
        super().__init__()
        self.every = [Toolchain(version, Path(f"/pythons/{version}/bin")) for version in versions]
        self.programs = {"python3", "pytest"} if has_pytest else {"python3"}

    async def usual(self, program):
        return self.every[0] if self.every and program in self.programs else None

    async def versions(self, program):
        return self.every


def source(files):
    async def read(path):
        return files[path] if isinstance(files[path], bytes) else files[path].encode()

    return SourceTree(files, read)


async def found(files, machine=None):
    return await detect(source({"shop.py": "", **files}), machine or Pythons("3.11.7"))


def pip_arguments(install):
    lines = install.setup.split(" &&\n")
    return [
        line.partition("bin/pip install ")[2] for line in lines if line.startswith(".venv/bin/pip install ")
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ["pytest"]),
        ({"requirements.txt": "pytest\npytest-django"}, ["-r requirements.txt", "django"]),
        ({"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--cov'"}, ["pytest pytest-cov"]),
        ({"requirements.txt": "flask", "requirements-docs.txt": "sphinx"}, ["-r requirements.txt", "pytest"]),
        (
            {"requirements.txt": "flask", "dev-requirements.txt": "-r requirements.txt\npytest"},
            ["-r dev-requirements.txt"],
        ),
        (
            {f"requirements/{name}.txt": "pytest" for name in ("base", "test", "dev", "prod", "test-min")},
            ["-r requirements/base.txt -r requirements/test.txt"],
        ),
        (
            {"pyproject.toml": PACKAGE, "requirements.txt": "pytest==8 \\\n  --hash=sha256:0"},
            ["-r requirements.txt", "-e ."],
        ),
        (
            {
                "pyproject.toml": PACKAGE
                + "[project.optional-dependencies]\ntests = ['pytest']\ndev = ['ruff']"
            },
            ["-e '.[tests]'"],
        ),
        (
            {
                "pyproject.toml": PACKAGE
                + "[dependency-groups]\na = ['pytest>8', {include-group = 'test'}]\n"
                "test = ['shop[cli]', '--index-url=x', {include-group = 'a'}]"
            },
            ["-e '.[cli]' 'pytest>8'"],
        ),
        (
            {"setup.py": "T = ['pytest']\nsetup(name='shop', extras_require={'dev': T + ['ruff']})"},
            ["-e '.[dev]'"],
        ),
        (
            {"setup.cfg": "[metadata]\nname = shop\n[options.extras_require]\ntest =\n pytest"},
            ["-e '.[test]'"],
        ),
        ({"pyproject.toml": PACKAGE, "tox.ini": TOX}, ["-e .", "pytest 'Django>=5.2'"]),
        (
            {".github/workflows/ci.yml": "- run: pip install -U pip pytest freezegun && pytest"},
            ["pytest freezegun"],
        ),
        (
            {
                "pyproject.toml": "[project]\nname = 'shop'\ndependencies = ['pytest']",
                "a/b.py": "",
                "c/d.py": "",
            },
            ["pytest"],
        ),
    ],
)
async def test_pip_installs_what_the_tests_need(files, expected):
    assert pip_arguments(await found(PYTEST | files)) == expected


@pytest.mark.parametrize("files", [UNITTEST, PYTEST, PYTEST | {"pyproject.toml": "[tool.ruff]\nfix = true"}])
async def test_a_project_that_needs_nothing_is_not_installed(files):
    install = await found(files, Pythons("3.11.7", has_pytest=True))

    assert (install.setup, install.inputs, len(install.checks)) == ("", (), 1)


async def test_every_included_file_is_an_input():
    files = {
        "requirements.txt": "-r deps/a.txt",
        "deps/a.txt": "six\n-c ../pins.txt\n-r a.txt",
        "pins.txt": "",
    }

    assert {"/requirements.txt", "/deps/a.txt", "/pins.txt"} <= set((await found(files)).inputs)


@pytest.mark.parametrize(
    ("files", "name", "cwd", "command"),
    [
        (UNITTEST, "unittest", ".", "-m unittest discover -v -s tests"),
        (UNITTEST | {"conftest.py": ""}, "pytest", ".", "-m pytest"),
        (PYTEST | {"examples/test_b.py": ""}, "pytest", ".", "--ignore=examples"),
        (UNITTEST | {"manage.py": MANAGE}, "django", ".", "manage.py test"),
        ({"src/manage.py": MANAGE, "src/a/tests.py": "TestCase"}, "django", "src", "manage.py test"),
        (
            PYTEST | {"manage.py": MANAGE, "requirements.txt": "pytest-django"},
            "pytest",
            ".",
            "--ds site.settings",
        ),
        (
            UNITTEST | {"manage.py": MANAGE, ".github/workflows/a.yml": "--settings=a.prod\n--settings=a.ci"},
            *("django", ".", "--settings a.ci"),
        ),
        (
            PYTEST
            | {"requirements.txt": "pytest-django", "tests/app/site/conf.py": ""}
            | {"tox.ini": "[testenv]\nsetenv = DJANGO_SETTINGS_MODULE=site.conf"},
            *("pytest", ".", "--ds site.conf -o pythonpath=tests/app"),
        ),
        (UNITTEST | {"manage.py": "import flask"}, "unittest", ".", "discover"),
        (UNITTEST | {"runtests.py": "import django"}, "django", ".", "python3 runtests.py"),
        (
            UNITTEST | {"tests/settings.py": "INSTALLED_APPS = []", "sample_site/manage.py": MANAGE},
            *("django", ".", "-m django test -v 2 --settings tests.settings"),
        ),
    ],
)
async def test_the_test_runner_is_recognised(files, name, cwd, command):
    [check] = (await found(files)).checks

    assert (check.name, check.cwd) == (name, cwd)
    assert command in check.run


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"api/setup.py": "", "api/test_a.py": ""}, [("api-pytest", "api")]),
        (
            {"pyproject.toml": "[tool.ruff]", "requirements-dev.txt": "ruff"}
            | {"api/requirements.txt": "flask", "api/test_a.py": ""},
            [("api-pytest", "api"), ("ruff", ".")],
        ),
        (
            {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/old']"}
            | {f"libs/{name}/{file}": "" for name in ("a", "b") for file in ("pyproject.toml", "test_a.py")}
            | {"libs/old/pyproject.toml": "["},
            [("libs.a-pytest", "libs/a"), ("libs.b-pytest", "libs/b")],
        ),
    ],
)
async def test_each_project_of_a_repository_is_tested_in_its_folder(files, expected):
    inference = await infer(source(files), Pythons("3.11.7"))

    assert [(check.name, check.cwd) for check in inference.checks] == expected


@pytest.mark.parametrize(
    ("files", "version", "note"),
    [
        ({".python-version": "3.9\r\n"}, "3.9.18", ""),
        ({".tool-versions": "nodejs 20\npython 3.13.0"}, "3.13.0", ""),
        (
            {".python-version": "3.12"},
            "3.13.0",
            ".python-version asks for Python 3.12, which this machine lacks",
        ),
        (
            {"pyproject.toml": PACKAGE, "poetry.lock": "a = 'a-1-cp38-cp38-any b-1-cp39-cp39-any'"},
            "3.9.18",
            "",
        ),
        ({"Dockerfile": "FROM python:3.8-slim"}, "3.9.18", ""),
        ({"pyproject.toml": PACKAGE + "requires-python = '>=3.12'"}, "3.13.0", ""),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '~2.7 || ~3.9'"}, "3.9.18", ""),
    ],
)
async def test_a_pinned_python_is_used_or_named(files, version, note):
    install = await found(PYTEST | files, Pythons("3.11.7", "3.13.0", "3.9.18"))

    assert f"/pythons/{version}/bin/python3 -m venv .venv" in install.setup
    assert [each.partition(", so")[0] for each in install.notes] == ([note] if note else [])


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        (
            {"pyproject.toml": PACKAGE + "requires-python = '>=3.14'"},
            "needs Python >=3.14, and this machine has only 3.11.7.",
        ),
        ({"pyproject.toml": PACKAGE, "uv.lock": "", "poetry.lock": ""}, "which of uv.lock and poetry.lock"),
        ({"pyproject.toml": "[project"}, "pyproject.toml can't be read"),
        ({"pyproject.toml": "a = " + "[" * 5000}, "pyproject.toml can't be read"),
        ({"pyproject.toml": "[project]\ndependencies = 'six'"}, "project.dependencies is not a list"),
        ({"Pipfile": "", "Pipfile.lock": "<<<<<<< HEAD"}, "Pipfile.lock can't be read"),
    ],
)
async def test_what_cannot_be_installed_is_said_in_one_line(files, problem):
    install = await found(PYTEST | files)

    assert problem in install.problem
    assert ("\n" in install.problem, len(install.checks)) == (False, 1)


@pytest.mark.parametrize(("version", "is_doubted"), [("*", False), ("==6", True)])
async def test_a_lock_file_that_an_older_pipenv_hashed_is_not_stale(version, is_doubted):
    hashed = b'{"_meta":{"requires":{},"sources":[{"name":"a"}]},"default":{"PyYAML":"*"},"develop":{}}'
    files = {
        "Pipfile": f'[[source]]\nname = "a"\n[packages]\nPyYAML = "{version}"',
        "Pipfile.lock": json.dumps({"_meta": {"hash": {"sha256": sha256(hashed).hexdigest()}}}),
    }

    assert ("pipenv verify" in (await found(files)).setup) is is_doubted


@pytest.mark.parametrize(("start", "is_built"), [("", True), ("# ", False)])
async def test_static_files_are_collected_if_pages_need_their_manifest(start, is_built):
    settings = f"{start}STATICFILES_STORAGE = 'storage.ManifestStaticFilesStorage'"
    files = {"manage.py": MANAGE, "site/settings.py": settings, "requirements.txt": "django"}

    assert ("manage.py collectstatic" in (await found(UNITTEST | files)).build) is is_built


async def test_pip_installs_poetrys_versions_for_an_old_python():
    files = {"pyproject.toml": PACKAGE, "poetry.lock": "", ".python-version": "3.9"}
    setup = (await found(files, Pythons("3.11.7", "3.9.18"))).setup

    assert ("poetry export" in setup, "poetry install" in setup) == (True, False)


@pytest.mark.parametrize(
    ("folders", "start"),
    [([""], "python3 -m"), (["api/"], "python3 -m"), (["api/", "jobs/"], 'PATH="$PWD/.venv/bin:$PATH" ')],
)
async def test_a_check_names_its_environment_only_if_there_are_several(folders, start):
    files = {folder + name: "six" for folder in folders for name in ("requirements.txt", "test_a.py")}
    checks = (await infer(source(files), Pythons("3.11.7"))).checks

    assert [check.run.startswith(start) for check in checks] == [True] * len(folders)


async def test_a_managers_own_settings_decide_between_two_lock_files():
    files = {"pyproject.toml": PACKAGE + "[tool.poetry.group.dev]", "uv.lock": "", "poetry.lock": ""}

    assert (await found(files)).lock_file == "poetry.lock"


@pytest.mark.parametrize(
    ("dependencies", "is_doubted"),
    [
        (["Tax_Rates <3, >=1"], False),
        (["tax-rates>=2"], True),
        (["tax-rates>=1,<3", "six"], True),
        ([], True),
    ],
)
async def test_uv_is_asked_about_a_lock_file_made_for_other_requirements(dependencies, is_doubted):
    manifest = PACKAGE.replace("1.0", "1.1") + f"dependencies = {dependencies}"

    assert (
        "uv lock --check" in (await found({"pyproject.toml": manifest, "uv.lock": UV_LOCK})).setup
    ) is is_doubted


@pytest.mark.parametrize(
    ("name", "text", "harmless", "dependency"),
    [
        ("pyproject.toml", PACKAGE + "[dependency-groups]\ntest = ['six>1']", ('"1.0"', '"2"'), "six [test]"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nsix = '>1'\n[tool.ruff]\na = 5", ("5", "6"), "six"),
        ("setup.py", "setup(version='5', install_requires=['six>1'])", ("5", "6"), "six"),
        (
            "setup.py",
            "VERSION = '5'\nR = ['six>1']\nsetup(version=VERSION, tests_require=R)",
            ("5", "6"),
            "six [test]",
        ),
        ("setup.cfg", "[metadata]\nversion = 5\n[options]\ninstall_requires =\n six>1", ("5", "6"), "six"),
        ("*requirement*.txt", "six>1 # 5\r\n-e .", ("5", "6"), "six"),
        ("Pipfile", "[dev-packages]\nsix = '>1'\n[scripts]\na = '5'", ("5", "6"), "six [dev]"),
        ("uv.lock", UV_LOCK + "marker = '>1'", ('"1.0"', '"1.1"'), "locked versions"),
    ],
)
def test_only_a_changed_dependency_counts(name, text, harmless, dependency):
    read = ECOSYSTEM.readers[name]
    before, after = read(text), read(text.replace(">1", ">2"))

    assert read(text.replace(*harmless)) == before
    assert before.dependencies[dependency] != after.dependencies[dependency]


def test_a_setup_py_that_computes_its_requirements_counts_by_its_code():
    read, text = ECOSYSTEM.readers["setup.py"], "r = []\nr.append('six')\nsetup(install_requires=r)"

    assert read(text).dependencies != read(text.replace("six", "ten")).dependencies


def test_requirements_that_powershell_wrote_are_read():
    text = "six==1\r\nidna\r\n".encode("utf-16").decode(errors="replace")

    assert ECOSYSTEM.readers["*requirement*.txt"](text).dependencies == {"six": "==1", "idna": "any version"}


WORDS = st.sampled_from(
    [
        *(
            "name",
            "dependencies",
            "dev-dependencies",
            "optional-dependencies",
            "requires-python",
            "python",
            "test",
        ),
        *(
            "group",
            "workspace",
            "members",
            "conflicts",
            "extra",
            "extras",
            "include-group",
            "envs",
            "default",
        ),
        *(
            "requires",
            "env_run_base",
            "deps",
            "source",
            "package",
            "metadata",
            "groups",
            "*",
            "a; b",
            "$(x)",
            "^3",
        ),
    ]
)
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers(0, 3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
TABLES = st.dictionaries(WORDS, VALUES, max_size=5)


@SEEDED
@given(
    manifest=st.fixed_dictionaries(
        {
            **dict.fromkeys(["project", "dependency-groups", "build-system"], TABLES | VALUES),
            "tool": st.dictionaries(st.sampled_from(["uv", "poetry", "pdm", "hatch", "tox"]), TABLES),
        }
    ),
    lock=st.sampled_from(["uv.lock", "poetry.lock", "pdm.lock", "Pipfile", "tox.toml"]),
    content=TABLES,
    text=st.lists(st.sampled_from([*TOX.split("\n"), "-r requirements.txt", "{", "\\", "'", "\0", "setup("])),
)
async def test_files_of_any_shape_give_an_install_or_a_problem(manifest, lock, content, text):
    others = dict.fromkeys(["tox.ini", "requirements.txt", "setup.py", "setup.cfg"], "\n".join(text))
    install = await found(PYTEST | others | {"pyproject.toml": dumps(manifest), lock: dumps(content)})

    assert install.problem or install.setup
    assert "$(x)" not in install.setup
    assert all(
        isinstance(each, str)
        for each in ECOSYSTEM.readers["pyproject.toml"](dumps(manifest)).dependencies.values()
    )
