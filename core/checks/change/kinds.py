"""Which files are tests, which say how tests are run, and which are the project's code."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from posixpath import basename, normpath, splitext

from pathspec import GitIgnoreSpec

from core.checks.change.languages import language_of
from core.config.checks import Check, JourneyCheck


def _patterns(text: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(text.split())


_NAMED_AS_TESTS = (
    "test_* test-* test.* tests.* *_test.* *_tests.* *-test.* *.test.* *.spec.* *_spec.* *-spec.*"
)
_TEST_NAMES = _patterns(f"{_NAMED_AS_TESTS} *Test.* *Tests.*")
_TEST_FILES = _patterns(
    """
    test/ tests/ Tests/ __tests__/ /spec/ /specs/ e2e/ cypress/ *.test-d.* testdata/ test_data/ test-data/
    /fixtures/ __fixtures__/ __mocks__/ __snapshots__/ testutil/ testutils/ test_utils/ test-utils/
    testutil*.* testUtils.* testhelper*.*
    """
)
# Source code with such a name is more likely the project's own.
_TEST_DATA = _patterns(
    """
    fixtures/ snapshots/ cassettes/ golden/ expected/ expected*.* *.expected *.golden *.snap *.snapshot *.ambr
    *.approved.* .env.test* test_*.* *_test.*
    """
)
_SETTINGS = _patterns(
    """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc
    sitecustomize.py usercustomize.py *.pth *.pyc *.dist-info/ *.egg-info/ .venv/ node_modules/
    .npmrc node.config.json jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.*
    vitest.workspace.* .mocharc* ava.config.* .nycrc* .c8rc* karma.conf.* bunfig.toml
    **/.cargo/config* .rspec phpunit.xml* gradlew mvnw
    ruff.toml .ruff.toml mypy.ini .mypy.ini .flake8 .isort.cfg .pylintrc pyrightconfig.json
    .eslintrc* .eslintignore eslint.config.* .prettierrc* .prettierignore prettier.config.* biome.json*
    .golangci.* clippy.toml .clippy.toml rustfmt.toml .rustfmt.toml
    """
)
_MAKEFILES = _patterns("Makefile makefile GNUmakefile *.mk justfile Rakefile")
# They are written in a programming language, but no test is expected to load them.
_NOT_THE_PRODUCT = _patterns(
    """
    /docs/ /doc/ .github/ .ci/ .circleci/ .husky/ .storybook/ .devcontainer/ .threadsmith/ *.stories.*
    /setup.py /conf.py /build.rs *.config.js *.config.?js *.config.ts *.config.?ts *.conf.js *.conf.py .*rc.*
    gulpfile.* Gruntfile.* *.d.ts *.d.?ts
    """
)
_OTHER_SUITES = _patterns("e2e/ cypress/ playwright/ *e2e* *.test-d.* testdata/ fixtures/ __fixtures__/")
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n\"])[ \t@-]{0,9}(?:\w+=\S*\s+){0,9}"
    r"(?:(?:\S*/)?(?:(?:ba)?sh|python[\d.]*|node|ruby) +)?([\w./-]+)"
)
_RUNS_TESTS = re.compile(r"(?i)test|check|spec|verify|^(?:run|ci|manage)\b")
_LOADED_FIRST = re.compile(
    r"""(?:--require|--import|-r)[ =](\S{1,200})"""
    r"""|\b(?:setupFiles\w*|globalSetup|require|file)["']? ?: ?(\[[^\]]{1,500}|\S{1,200})"""
)
_RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "doctest")
COMMAND_FILES = ("package.json", "Makefile")
LOADER_FILES = (
    *(f"{runner}.config.{suffix}" for runner in ("jest", "vitest", "vite") for suffix in ("js", "mjs", "ts")),
    *(f".mocharc.{suffix}" for suffix in ("js", "cjs", "json", "yml")),
)


@dataclass(frozen=True)
class Kinds:
    programs: frozenset[str] = frozenset()
    """The scripts that run the tests."""
    loaded_first: frozenset[str] = frozenset()
    """What the runner's settings load before the tests, and modules that would stand in for the runner."""
    uses_make: bool = False

    def is_test(self, path: str) -> bool:
        """A test, a fixture or a snapshot."""
        return _TEST_FILES.match_file(path) or (_TEST_NAMES if language_of(path) else _TEST_DATA).match_file(
            path
        )

    def is_setting(self, path: str) -> bool:
        module = re.sub(r"/__(?:init|main)__$", "", splitext(path)[0])
        return _SETTINGS.match_file(path) or module in self.loaded_first

    def is_recipe(self, path: str) -> bool:
        """It runs the tests, and may build the code first."""
        return path in self.programs or (self.uses_make and _MAKEFILES.match_file(path))

    def is_source(self, path: str) -> bool:
        others = (self.is_test, self.is_setting, self.is_recipe, _NOT_THE_PRODUCT.match_file)
        return bool(language_of(path)) and not any(is_other(path) for is_other in others)


def is_named_as_test(path: str) -> bool:
    return bool(language_of(path)) and _TEST_NAMES.match_file(basename(path))


def is_for_another_runner(path: str) -> bool:
    """Browser tests, type tests and tests' own inputs, which a project's usual command leaves out."""
    return _OTHER_SUITES.match_file(path)


def read_kinds(checks: Sequence[Check], files: Mapping[str, str]) -> Kinds:
    """`files` has the base's COMMAND_FILES and LOADER_FILES, in each check's folder."""
    programs, loaded, uses_make = set[str](), set[str](), False
    # A journey's command starts the code under test, which has no say in the result.
    for check in (each for each in checks if not isinstance(each, JourneyCheck)):

        def located(name: str, folder: str = check.cwd) -> str:
            return normpath(f"{folder}/{name}")

        package = files.get(located("package.json"), "")
        scripts = re.findall(r'"(?:pre|post)?test[^"\n]{0,50}": ?("[^\n]{1,2000})', package)
        commands = "\n".join([check.run, *scripts])
        if re.search(r"\b(?:g?make|just|rake)\b", commands):
            uses_make, commands = True, f"{commands}\n{files.get(located('Makefile'), '')}"
        named = _PROGRAM.findall(commands)
        programs |= {
            located(name) for name in named if _RUNS_TESTS.search(basename(name)) or name == check.run
        }
        settings = "\n".join([commands, package, *(files.get(located(name), "") for name in LOADER_FILES)])
        words = re.findall(r"[\w./-]+", " ".join(map("".join, _LOADED_FIRST.findall(settings))))
        loaded |= {
            splitext(located(word.lstrip("/")))[0]
            for word in words
            if re.search("(?i)setup|hook|helper|mock", word)
        }
        loaded |= set(map(located, _RUNNER_MODULES))
    return Kinds(frozenset(programs), frozenset(loaded), uses_make)
