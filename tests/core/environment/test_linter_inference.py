"""Which linters become checks, and with which commands, without running any."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.config.checks import MOST_CHECKS, Check
from core.environment.inference import infer
from core.environment.machine import Machine
from core.environment.managers.linters import plain_words
from core.environment.source import SourceTree

SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
ALL = "pytest\nruff\nflake8\nblack\nisort\nmypy\npyright\n"
PYTHON = {"src/shop.py": "", "tests/test_a.py": "import pytest", "requirements-dev.txt": ALL}
CI, HOOKS = ".github/workflows/ci.yml", ".pre-commit-config.yaml"
PACKAGES = dict.fromkeys(("eslint", "prettier", "typescript", "xo", "@biomejs/biome"), "*")


async def checks_of(files):
    async def read(path):
        return (files[path] if isinstance(files[path], str) else json.dumps(files[path])).encode()

    inference = await infer(SourceTree(files, read), Machine(is_image=True))
    assert not any("can't be told" in problem for problem in inference.problems)
    return [Check.model_validate(check.model_dump()) for check in inference.checks]


async def linters_of(files):
    return {check.name: check.run for check in await checks_of(files) if check.lint}


def workflow(*steps):
    listed = [{"run": each} if isinstance(each, str) else each for each in steps]
    return {CI: json.dumps({"jobs": {"lint": {"steps": listed}}})}


def hooks(*each):
    return {HOOKS: json.dumps({"repos": [{"hooks": list(each)}]})}


def package(scripts, **fields):
    return {"package.json": {"scripts": {"test": "ava"} | scripts, "devDependencies": PACKAGES} | fields}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, {}),
        ({"pyproject.toml": "[tool.ruff.lint]"}, {"ruff": "concise ."}),
        ({"pyproject.toml": "[tool.ruff]\n[tool.mypy]", "requirements-dev.txt": "pytest"}, {}),
        ({"ruff.toml": "[format]"}, {"ruff": " .", "ruff-format": "--check --force-exclude ."}),
        ({"ruff.toml": "exclude = ['old']"}, {"ruff": "concise */ *.py"}),
        (
            {"setup.cfg": "[flake8]\n[isort]\n[mypy]"},
            {"flake8": "*/ *.py", "isort": " .", "mypy": "pretty src"},
        ),
        (
            {"mypy.ini": "[mypy]\nfiles = tests", "pyrightconfig.json": "{}"},
            {"mypy": "pretty", "pyright": "pyright"},
        ),
        ({"pyproject.toml": "[tool.black]"} | hooks({"id": "ruff-format"}), {"ruff-format": " ."}),
        (
            hooks({"id": "black", "args": ["-l", "99"]}, {"id": "mypy", "stages": ["manual"]}),
            {"black": "-l 99 ."},
        ),
        (workflow("pip install ruff black", "echo mypy"), {}),
        (workflow("uv run ruff check --fix --output-format=github src"), {"ruff": "concise src"}),
        (workflow("flake8 . --exit-zero\nflake8 tests --select=E9"), {"flake8": "default tests --select=E9"}),
        (workflow("cd api && mypy .", {"run": "black .", "working-directory": "api"}), {}),
        (workflow("mypy $(curl evil) `id`"), {"mypy": "pretty src"}),
        (
            {"tox.ini": "[testenv:a]\ndeps =\n black\ncommands =\n mypy {posargs:tests}"},
            {"mypy": "pretty tests"},
        ),
        ({"Makefile": "DIRS = src tests\nblack:\n\t@python -m isort $(DIRS)"}, {"isort": "only src tests"}),
        ({CI: "[", HOOKS: "repos: 7", "tox.ini": "\0"}, {}),
    ],
)
async def test_a_python_tool_runs_as_the_repository_runs_it_if_setup_installs_it(files, expected):
    linters = await linters_of(PYTHON | files)

    assert linters.keys() == expected.keys()
    assert all(linters[name].endswith(ending) for name, ending in expected.items()), linters


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (package({}), {}),
        (package({"lint": "eslint --fix -f json 'src/**' --cache"}), {"eslint": "eslint 'src/**'"}),
        (package({"lint": "eslint ."}, devDependencies={}), {}),
        (package({"lint:fix": "eslint --fix .", "lint": "A=1 npx eslint src"}), {"eslint": "eslint src"}),
        (package({"format": "biome check --write --unsafe"}), {"biome": "check --reporter=github"}),
        (package({"format": "prettier -w src"}), {"prettier": "prettier src '!.venv'"}),
        (package({"build": "tsc", "lint": "eslint $FILES"}), {}),
        (package({"types": "tsc -p a && tsc -p b"}), {"tsc": "-p a --noEmit", "tsc-2": "-p b --noEmit"}),
        (package({}) | {"tsconfig.json": "", ".eslintrc": ""}, {"eslint": "eslint .", "tsc": "tsc --noEmit"}),
        (package({}, workspaces=["a"]) | {"tsconfig.json": "", "a/package.json": {}}, {}),
    ],
)
async def test_a_javascript_tool_runs_read_only_if_it_is_a_dependency(files, expected):
    linters = await linters_of(files)

    assert linters.keys() == expected.keys()
    assert all(part in linters[name] for name, part in expected.items()), linters
    assert not any(word in ("--fix", "--write", "-w") for run in linters.values() for word in run.split())


@pytest.mark.parametrize(
    ("scripts", "tests", "linters"),
    [
        ({"test": "xo && ava && tsd"}, "ava", ["xo", "tsd"]),
        ({"test": "standard | snazzy && tape a.js"}, "tape a.js", ["standard"]),
        ({"test": "jest", "pretest": "eslint ."}, "jest --verbose", ["eslint"]),
        ({"test": "xo && node check.js"}, "node check.js", ["xo"]),
        (
            {"test": "run-s b a lint", "a": "mocha", "b": "make", "lint": "xo"},
            "npm run b && npm run a -- --reporter tap",
            ["xo"],
        ),
        (
            {"test": "ava", "pretest": "npm run build && xo && tsd", "build": "tsc"},
            "npm run build && tsd && ava",
            ["xo"],
        ),
        ({"test": "npm run a && ava", "a": "npm run b", "b": "npm run a"}, "npm test", []),
        ({"test": "xo || true && ava"}, "npm test", []),
    ],
)
async def test_linters_are_split_off_from_the_test_script(scripts, tests, linters):
    first, *others = await checks_of(package(scripts) | {"package-lock.json": ""})

    assert (first.run, first.lint, [each.name for each in others]) == (tests, False, linters)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"go.mod": "module a", "Cargo.toml": ""}, []),
        ({"go.mod": "module a", "Makefile": "# gofmt\nvet:\n\t$(GO) vet ./..."}, ["go-vet"]),
        ({"api/go.mod": "module a"} | workflow("gofmt -l ."), ["api-gofmt"]),
        ({"Cargo.toml": "[lints.clippy]", "rustfmt.toml": ""}, ["clippy", "rustfmt"]),
        ({"Cargo.toml": ""} | workflow("cargo +nightly fmt --check"), []),
    ],
)
async def test_a_toolchains_own_linters_count_only_where_the_repository_uses_them(files, expected):
    assert list(await linters_of(files)) == expected


async def test_linters_never_take_the_place_of_tests():
    alone = {"package.json": {"scripts": {"lint": "xo"}, "devDependencies": PACKAGES}}
    each = package({"lint": "xo && eslint . && prettier -c ."})["package.json"]
    many = await checks_of({f"app{number}/package.json": each for number in range(8)})

    assert await checks_of(alone) == []
    assert [check.name for check in await checks_of(alone | {"Makefile": "test:\n"})] == ["make", "xo"]
    assert [check.lint for check in many] == [False] * 8 + [True] * (MOST_CHECKS - 8)


async def test_a_bail_in_the_runners_settings_is_switched_off():
    [pytest_check] = await checks_of(PYTHON | {"pytest.ini": "[pytest]\naddopts = -xq"})
    [jest] = await checks_of(package({"test": "jest"}, jest={"bail": True}))
    [vitest] = await checks_of(
        package({"test": "vitest run"}) | {"vitest.config.ts": "{ test: { bail: 1 } }"}
    )

    assert "--maxfail=0" in pytest_check.run and "--bail=0" in jest.run and "--bail=0" in vitest.run


PIECES = [
    "eslint",
    "tsc",
    "mypy",
    "ruff",
    "ava",
    "npm run a",
    "--fix",
    "-f",
    "&&",
    " ",
    " ",
    "'",
    '"',
    "$(",
    ";",
    "\n",
    "\0",
    "\ud800",
    "a",
]
COMMANDS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@SEEDED
@given(COMMANDS, COMMANDS)
async def test_any_script_gives_checks_that_a_config_could_hold(one, other):
    files = PYTHON | package({"test": f"ava && {one}", "a": other, "lint": one}) | workflow(other)

    assert await checks_of(files | hooks({"id": "ruff", "args": [one], "exclude": other}))
    bare = (word for word in plain_words(one) if "'" not in word and '"' not in word)
    assert not any(set(word) & set("$;&\n") for word in bare)
