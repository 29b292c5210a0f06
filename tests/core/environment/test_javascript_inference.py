"""What is inferred from a JavaScript project's files, without running any of it."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.environment.inference import infer
from core.environment.machine import Machine, Toolchain
from core.environment.managers.javascript.ecosystem import ECOSYSTEM, detect
from core.environment.managers.javascript.package import split_commands
from core.environment.source import SourceTree

SEEDED = settings(derandomize=True, deadline=None, max_examples=80, database=None)
NEEDS = {"dependencies": {"tax": "^1.0.0"}}
BERRY_LOCK = "__metadata:\n  version: 6\n"
BUILT = {"name": "rates", "main": "dist/index.js", "scripts": {"build": "tsc"}}


class Nodes(Machine):
    def __init__(self, *versions):
        super().__init__()
        self.every = [Toolchain(version, Path(f"/nodes/{version}/bin")) for version in versions]

    async def usual(self, program):
        return self.every[0] if self.every and program == "node" else None

    async def versions(self, program):
        return self.every if program == "node" else []


def source(files):
    async def read(path):
        return (files[path] if isinstance(files[path], str) else json.dumps(files[path])).encode()

    return SourceTree(files, read)


async def found(package, files=(), machine=None):
    return await detect(source({"package.json": package, **dict(files)}), machine or Nodes("20.20.0"))


@pytest.mark.parametrize(
    ("package", "files", "manager", "expected"),
    [
        ({}, {}, "npm", "npm install --no-package-lock"),
        ({}, {"npm-shrinkwrap.json": ""}, "npm", "npm ci"),
        ({"packageManager": "npm@9.8.1"}, {}, "npm", "npm@9.8.1"),
        ({"packageManager": "npm@10.0.0"}, {}, "npm", "npm@10;"),
        ({}, {"pnpm-workspace.yaml": ""}, "pnpm", "--no-lockfile"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, "pnpm", "pnpm@8;"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n"}, "pnpm", "pnpm@10;"),
        ({"engines": {"pnpm": "^9"}}, {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n"}, "pnpm", "pnpm@9;"),
        (
            {"packageManager": "pnpm@9.1.0+sha512.0"},
            {"pnpm-lock.yaml": "", "package-lock.json": ""},
            "pnpm",
            "pnpm@9.1.0;",
        ),
        ({"packageManager": "yarn@1.22.0"}, {"package-lock.json": ""}, "npm", "npm ci"),
        ({}, {"yarn.lock": ""}, "yarn", "yarn@1;"),
        ({}, {"yarn.lock": BERRY_LOCK}, "yarn", "@yarnpkg/cli-dist@3;"),
        ({}, {"yarn.lock": BERRY_LOCK, ".yarnrc.yml": "yarnPath: y.cjs", "y.cjs": ""}, "yarn", "yarn@1;"),
        ({}, {"bun.lockb": ""}, "bun", "bun install --frozen-lockfile"),
        ({"scripts": {"test": "bun test"}}, {}, "npm", "bun@1;"),
    ],
)
async def test_the_manager_and_its_version_follow_the_projects_files(package, files, manager, expected):
    install = await found(NEEDS | package, files)

    assert (install.manager, install.problem) == (manager, "")
    assert expected in install.setup
    assert bool(install.relock) is bool(install.lock_file)


async def test_a_project_without_dependencies_needs_no_install():
    install = await found({"scripts": {"test": "node --test"}})

    assert (install.setup, install.build, install.env) == ("", "", {})


@pytest.mark.parametrize(
    ("package", "files", "machine", "expected"),
    [
        ("[", {}, None, "package.json can't be read"),
        ("[]", {}, None, "it holds no object"),
        pytest.param("[" * 100_000, {}, None, "nested too deeply", id="deep"),
        ({}, {"yarn.lock": "", "package-lock.json": ""}, None, "(package-lock.json, yarn.lock). Delete"),
        ({}, {}, Nodes(), "This machine has no Node"),
        ({"workspaces": ["a"]}, {"a/package.json": NEEDS, "yarn.lock": ""}, None, "yarn.lock disagrees"),
    ],
)
async def test_what_cannot_be_installed_gets_one_line(package, files, machine, expected):
    assert expected in (await found(package, files, machine)).problem


@pytest.mark.parametrize(
    ("package", "files", "used", "note"),
    [
        ({"engines": {"node": ">=18"}}, {".nvmrc": "lts/*"}, None, ""),
        ({"engines": {"node": ">=18"}}, {".nvmrc": "\ufeff# pinned\r\nv22\r\n"}, "22.3.0", ""),
        ({}, {".nvmrc": "lts/hydrogen"}, "18.20.0", ""),
        ({}, {".tool-versions": "python 3.11\nnodejs 22.1.0"}, "22.3.0", "so Node 22.3.0 is used."),
        ({"volta": {"node": "18.20.0"}}, {}, "18.20.0", ""),
        ({"engines": {"node": ">=22"}}, {".node-version": "24"}, "22.3.0", "asks for Node 24, which"),
        ({"engines": {"node": ">=24"}}, {}, None, "Install that version, or set `image`."),
    ],
)
async def test_a_pinned_node_is_used_or_named(package, files, used, note):
    install = await found(package, files, Nodes("20.20.0", "22.3.0", "18.20.0"))

    assert install.path == ((f"/nodes/{used}/bin",) if used else ())
    assert len(install.notes) == bool(note) and note in "".join(install.notes)


@pytest.mark.parametrize(
    ("scripts", "name", "start", "has_report"),
    [
        ({"test": "jest"}, "npm", "npm test -- --verbose", False),
        ({"test": "jest --verbose -b"}, "npm", "npm test -- --bail=0", False),
        ({"test": "mocha --bail"}, "npm", "npm test -- --no-bail", False),
        ({"test": "vitest run --bail=1"}, "vitest", "npm test -- --reporter=default", True),
        ({"test": "jest --watch"}, "npm", "npm test -- --watch=false", False),
        ({"test": "vitest run"}, "vitest", "npm test -- --reporter=default", True),
        ({"test": "eslint . && vitest watch"}, "vitest", "npm test -- --run", True),
        ({"test": "jest && vitest run"}, "npm", "npm test", False),
        ({"test": "nyc mocha"}, "npm", "npm test -- --reporter tap", False),
        ({"test": "node --test test/"}, "node", "node --test --test-reporter=tap", True),
        ({"test": "node --test \ud800", "prepare": "npm" + " -a" * 200}, "npm", "npm test", False),
        ({"test": "node --test", "pretest": "tsc"}, "npm", "npm test", False),
        ({"test": "echo none && exit 1", "test:unit": "ava"}, "npm", "npm run test:unit", False),
        ({"test": "playwright test", "test:unit": "ava"}, "npm", "npm run test:unit", False),
    ],
)
async def test_the_check_runs_the_projects_test_script(scripts, name, start, has_report):
    install = await found({"scripts": scripts}, {"package-lock.json": ""})

    (check,) = install.checks
    assert (check.name, bool(check.junit), install.notes) == (name, has_report, ())
    assert check.run.startswith(start)


@pytest.mark.parametrize(
    ("test", "run", "note"),
    [
        ("tsc && npm run e2e", "npm test", "The tests need a browser"),
        ("tsc && jest && npm run e2e", "tsc && jest --verbose", "leaves out `npm run e2e`"),
        ("tape a.js && npx npm@'>= 10' audit", "tape a.js", "leaves out `npx npm@"),
        (
            "npm install --prefix test/cjs && mocha",
            "mocha --reporter tap",
            "leaves out `npm install --prefix test/cjs`",
        ),
    ],
)
async def test_steps_that_need_a_browser_or_the_network_are_named(test, run, note):
    install = await found({"scripts": {"test": test, "e2e": "npx playwright test"}})

    assert install.checks[0].run == run and note in install.notes[0]


async def test_without_a_lock_file_a_step_that_stays_in_the_script_cannot_keep_the_tests_from_running():
    package = {"scripts": {"test": "jshint . && tsc && ava 'a b'"}}

    assert (await found(package)).checks[0].run == "tsc && ava 'a b' && jshint ."
    assert (await found(package, {"package-lock.json": ""})).checks[0].run == "npm test"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": {}, "index.js": ""}, []),
        ({"package.json": {}, "a.test.js": ""}, [("node", ".")]),
        ({"package.json": {"devDependencies": {"vitest": "3"}}, "a.spec.ts": ""}, [("vitest", ".")]),
        ({"package.json": "[", "Makefile": "check: all\n"}, [("make", ".")]),
        (
            {"web/package.json": {"scripts": {"test": "jest"}}, "examples/package.json": NEEDS},
            [("web-npm", "web")],
        ),
        (
            {
                "package.json": {"workspaces": ["web"]},
                "web/package.json": {"scripts": {"test": "jest"}},
                "web/package-lock.json": "",
            },
            [("npm", ".")],
        ),
    ],
)
async def test_checks_are_found_without_a_script_and_in_folders(files, expected):
    inference = await infer(source(files), Nodes("20.20.0"))

    assert [(check.name, check.cwd) for check in inference.checks] == expected


async def test_every_members_tests_run_and_its_folders_name_stays_text(tmp_path):
    names = ["a", "b $(touch ran)", "left-out"]
    files = {f"packages/{name}/package.json": {"scripts": {"test": "jest"}} for name in names}
    install = await found({"workspaces": ["packages/*", "!packages/left-out"]}, files)
    for name in names:
        (tmp_path / "packages" / name).mkdir(parents=True)

    npm = 'npm() { echo "${PWD##*/}"; [ "${PWD##*/}" != a ]; }'
    done = subprocess.run(
        ["bash", "-c", f"{npm}\n{install.checks[0].run}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()) == (1, names[:2])


@pytest.mark.parametrize(
    ("scripts", "test", "expected"),
    [
        ({}, "import '../src/index.js'", ""),
        ({}, "import '../dist/index.js'", "npm run build"),
        ({}, "require('..')", "npm run build"),
        ({}, "import { rate } from 'rates'", "npm run build"),
        ({}, "spawn('node', ['./dist/cli.js'])", "npm run build"),
        ({"test": "mocha dist/test"}, "", "npm run build"),
        ({"pretest": "npm run build"}, "require('..')", ""),
        ({"prepare": "npm run build"}, "require('..')", "npm run prepare"),
        ({"prepare": "husky install"}, "", ""),
        (
            {"postinstall": "prisma generate"},
            "require('..')",
            "{ npm run postinstall || true; } &&\nnpm run build",
        ),
    ],
)
async def test_there_is_a_build_only_where_tests_load_what_it_makes(scripts, test, expected):
    package = BUILT | {"scripts": {"test": "mocha", "build": "tsc"} | scripts}

    assert (await found(package, {"src/index.ts": "", "test/a.js": test})).build == expected


async def test_members_are_built_in_order_unless_the_runner_takes_their_source():
    top = {"workspaces": ["*"], "scripts": {"test": "vitest"}}
    files = {
        "a/package.json": {"name": "a", "dependencies": {"b": "*"}},
        "b/package.json": BUILT | {"name": "b", "dependencies": {"rates": "*"}},
        "c/package.json": BUILT,
    }

    assert (await found(top, files)).build == "(cd c && npm run build) &&\n(cd b && npm run build)"
    assert (await found(top, files | {"vitest.config.ts": "plugins: [tsconfigPaths()]"})).build == ""


def test_only_what_is_downloaded_counts_as_a_dependency():
    def lock(version, tax):
        packages = {"": {"name": "shop", "version": version}, "node_modules/tax": {"version": tax}}
        return ECOSYSTEM.readers["package-lock.json"](json.dumps({"version": version, "packages": packages}))

    read = ECOSYSTEM.readers["package.json"]
    package = NEEDS | {"devDependencies": {"ava": "6"}, "overrides": {"glob": "9"}}
    declared = read(json.dumps(package))

    assert declared.dependencies == {"tax": "^1.0.0", "ava (dev)": "6", "glob (overrides)": "9"}
    assert read(json.dumps(package | {"version": "2.0.0", "scripts": {"lint": "xo"}, "xo": {}})) == declared
    assert lock("1.0.0", "1.0.0") == lock("2.0.0", "1.0.0") != lock("1.0.0", "1.1.0")


@SEEDED
@given(st.lists(st.lists(st.text("ab '\"$*", min_size=1, max_size=4), min_size=1, max_size=3), max_size=3))
def test_a_script_is_split_into_its_commands(commands):
    assert split_commands(" && ".join(f"CI=1 npx {shlex.join(words)}" for words in commands)) == commands


FIELDS = """name main exports bin scripts test pretest build prepare dependencies workspaces packages
engines node pnpm volta devEngines packageManager runtime version"""
PIECES = """npm pnpm yarn@4.1.0 pnpm@9.1.0 bun run test build node --test vitest install
&& ; ' " ( \\ \0 \ud800 * ** ! .. / a [ {a,b} >=22 || x file: dist/a.js"""
KEYS, WORDS = st.sampled_from(FIELDS.split()), st.sampled_from(PIECES.split())
TEXTS = st.lists(WORDS, max_size=4).map(" ".join)
VALUES = st.recursive(
    TEXTS | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
PACKAGES = st.builds(
    lambda scripts, rest: {"scripts": scripts, "workspaces": ["a"]} | rest,
    st.dictionaries(st.sampled_from(["test", "build", "prepare"]), TEXTS),
    st.dictionaries(KEYS, VALUES, max_size=4),
)
OTHERS = ["yarn.lock", "pnpm-lock.yaml", "pnpm-workspace.yaml", "bun.lock", ".nvmrc", "test/a.js"]


@SEEDED
@given(PACKAGES, PACKAGES, st.dictionaries(st.sampled_from(OTHERS), TEXTS.map(ascii), max_size=2))
async def test_any_files_give_commands_that_bash_can_parse(top, member, others):
    install = await found(top, {"a/package.json": member} | others)

    commands = [install.setup, install.relock, install.build, *(check.run for check in install.checks)]
    assert subprocess.run(["bash", "-n", "-c", "\n".join(commands)]).returncode == 0
    assert "\n" not in install.problem


@pytest.mark.parametrize(
    "lock",
    [
        {
            "pnpm-lock.yaml": "packages:\n  a@1:\n    engines: {node: '>=8'}\n"
            "  b@1:\n    engines: {node: ^22.13.0 || >=24}\n"
        },
        {
            "package-lock.json": json.dumps(
                {"packages": {"b": {"engines": {"node": "^22.13.0 || >=24"}}}}, indent=2
            )
        },
    ],
)
async def test_the_node_that_locked_packages_need_is_a_likely_cause(lock):
    old, new = [
        await infer(source({"package.json": NEEDS} | lock), Nodes(each)) for each in ("20.1.0", "24.0.0")
    ]
    assert "need Node ^22.13.0 || >=24, and this machine has Node 20.1.0" in old.likely_causes[0]
    assert old.notes == new.likely_causes == []
