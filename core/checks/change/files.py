"""One changed file, and whether it is a test, says how tests are run, or is the project's code."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from posixpath import basename, normpath, splitext

from pathspec import GitIgnoreSpec

from core.checks.change.languages import asserts, definitions, language_of
from core.config.checks import Check, JourneyCheck
from core.decoding import readable_name
from core.environment.managers.linters import SETTINGS_FILES
from core.git.tree_editing import Blob, FileText


@dataclass(frozen=True)
class ChangedFile:
    path: str
    old: Blob | None
    new: Blob | None
    old_text: str | None = None
    """None if there is no such file, or it wasn't read."""
    new_text: str | None = None

    @property
    def name(self) -> str:
        return readable_name(self.path)


@dataclass(frozen=True)
class Split:
    """Two versions of a file that holds both code and tests, taken apart."""

    old_tests: str
    new_tests: str
    put_back: str
    """The new code with the old tests."""


@dataclass(frozen=True)
class SuiteEdit:
    """What a change does to the tests in one file."""

    file: ChangedFile
    old: str
    new: str
    put_back: Blob | FileText | None
    """The file with its tests as they were."""
    alone: Blob | FileText | None
    """The file as it was, but with its new tests."""
    is_whole: bool
    """The file holds no code of the project."""

    @property
    def holds_code(self) -> bool:
        return not self.is_whole and bool(language_of(self.file.path))

    @property
    def digest(self) -> str:
        """Of what an acceptance covers."""
        if self.is_whole:
            return self.file.new.id if self.file.new else "deleted"
        return hashlib.sha256(os.fsencode(self.new)).hexdigest()


def _patterns(text: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(text.split())


_TEST_NAMES = _patterns("test_* test.* tests.* *.test.* *.spec.?s *.spec.?sx *.spec.??s *_test.go")
# The project's own code may be called so too, as in "rate_spec.py" or "ABTest.tsx".
_MAYBE_TEST_NAMES = _patterns("test-* *[_-]test.* *_tests.* *[_.-]spec.* *Test.* *Tests.*")
_AT_THE_TOP = _patterns("/spec/ /specs/ /testing/ /fixtures/")
_TEST_FILES = _patterns(
    """
    test/ tests/ Tests/ __tests__/ e2e/ cypress/ *.test-d.* testdata/ test_data/ test-data/
    __fixtures__/ __mocks__/ __snapshots__/ testutil/ testutils/ test_utils/ test-utils/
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
    """
)
_LINT_SETTINGS = GitIgnoreSpec.from_lines(name for names in SETTINGS_FILES.values() for name in names)
_MAKEFILES = _patterns("Makefile makefile GNUmakefile *.mk justfile Rakefile")
# They are written in a programming language, but no test is expected to load them.
_NOT_THE_PRODUCT = _patterns(
    """
    /docs/ /doc/ .github/ .ci/ .circleci/ .husky/ .storybook/ .devcontainer/ .threadsmith/ *.stories.*
    /setup.py /conf.py /build.rs *.config.js *.config.?js *.config.ts *.config.?ts *.conf.js *.conf.py .*rc.*
    /examples/ /example/ /benchmark*/ /bench/ /benches/ *.bench.* gulpfile.* Gruntfile.* *.d.ts *.d.?ts
    """
)
_OTHER_SUITES = _patterns("e2e/ cypress/ playwright/ *e2e* *.test-d.* testdata/ fixtures/ __fixtures__/")
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n\"])[ \t@-]{0,9}(?:\w+=\S*\s+){0,9}"
    r"(?:(?:\S*/)?(?:(?:ba)?sh|python[\d.]*|node|ruby) +)?([\w./-]+)"
)
_RUNS_TESTS = re.compile(
    r"(?i)(?:(?:[\w.-]*(?:tests?|checks?|specs?|verify)(?:[_-][\w-]*)?)|run|ci|manage)(?:\.(?:sh|bash|py|[cm]?js|rb))?"
)
_LOADED_FIRST = re.compile(
    r"""(?:--require|--import|-r)[ =](\S{1,200})"""
    r"""|\b(?:setupFiles\w*|globalSetup|require|file)["']? ?: ?(\[[^\]]{1,500}|\S{1,200})"""
)
_RUNNERS_KEY = re.compile(
    r'^(?: {1,4}|\t)"(?:jest|mocha|ava)": ?\{.*\n(?:(?: {4}|\t\t).*\n){0,200}', re.MULTILINE
)
_RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "doctest")
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "Cargo.toml")
COMMAND_FILES = ("package.json", "Makefile")
LOADER_FILES = (
    *(f"{runner}.config.{suffix}" for runner in ("jest", "vitest", "vite") for suffix in ("js", "mjs", "ts")),
    *(f".mocharc.{suffix}" for suffix in ("js", "cjs", "json", "yml")),
)


@dataclass(frozen=True)
class FileKinds:
    programs: frozenset[str] = frozenset()
    """The scripts that run the tests."""
    loaded_first: frozenset[str] = frozenset()
    """What the runner's settings load before the tests, and modules that would stand in for the runner."""
    uses_make: bool = False
    folders: frozenset[str] = frozenset({"."})
    """Where the checks run."""

    def is_test(self, file: ChangedFile) -> bool:
        """A test, a fixture or a snapshot."""
        path = file.path
        from_folders = (path.removeprefix(f"{folder}/") for folder in self.folders)
        if _TEST_FILES.match_file(path) or any(map(_AT_THE_TOP.match_file, from_folders)):
            return True
        # New data can't change what an old test expects, and the new code may need it.
        return holds_tests(file) if language_of(path) else bool(file.old) and _TEST_DATA.match_file(path)

    def is_setting(self, path: str) -> bool:
        module = re.sub(r"/__(?:init|main)__$", "", splitext(path)[0])
        return _SETTINGS.match_file(path) or _LINT_SETTINGS.match_file(path) or module in self.loaded_first

    def is_recipe(self, path: str) -> bool:
        """It runs the tests, and may build the code first."""
        return path in self.programs or (self.uses_make and _MAKEFILES.match_file(path))

    def is_source(self, file: ChangedFile) -> bool:
        others = (self.is_setting, self.is_recipe, _NOT_THE_PRODUCT.match_file)
        is_other = any(each(file.path) for each in others)
        return bool(language_of(file.path)) and not is_other and not self.is_test(file)


def holds_tests(file: ChangedFile) -> bool:
    """By its name, or by being mostly tests."""
    name, language = basename(file.path), language_of(file.path)
    text = (file.old_text if file.old else file.new_text) or ""
    if language and _TEST_NAMES.match_file(name):
        return True
    # Rust's tests, and some of Vitest's, stand beside the code.
    if not (language and asserts(text)) or language == "rust" or "import.meta.vitest" in text:
        return False
    tests = len(definitions(file.path, text))
    return _MAYBE_TEST_NAMES.match_file(name) or 0 < 2 * tests >= len(re.findall(r"\b(?:def|func) ", text))


def is_named_as_test(path: str) -> bool:
    return _TEST_FILES.match_file(path) or _TEST_NAMES.match_file(basename(path))


def configures_linters(path: str) -> bool:
    return _LINT_SETTINGS.match_file(path) or basename(path) in _SHARED_SETTINGS


def is_for_another_runner(path: str) -> bool:
    """Browser tests, type tests and tests' own inputs, which a project's usual command leaves out."""
    return _OTHER_SUITES.match_file(path)


def read_kinds(checks: Sequence[Check], files: Mapping[str, str]) -> FileKinds:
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
            located(name) for name in named if _RUNS_TESTS.fullmatch(basename(name)) or name == check.run
        }
        settings = "\n".join(
            [
                commands,
                *_RUNNERS_KEY.findall(package),
                *(files.get(located(name), "") for name in LOADER_FILES),
            ]
        )
        words = re.findall(r"[\w./-]+", " ".join(map("".join, _LOADED_FIRST.findall(settings))))
        loaded |= {
            splitext(located(word.lstrip("/")))[0]
            for word in words
            if re.search("(?i)setup|hook|helper|mock", word)
        }
        loaded |= set(map(located, _RUNNER_MODULES))
    return FileKinds(
        frozenset(programs), frozenset(loaded), uses_make, frozenset({".", *(c.cwd for c in checks)})
    )
