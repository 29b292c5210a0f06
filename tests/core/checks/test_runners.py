"""What real runners print is read into the same names, counts and places."""

import json

import pytest

from tests.core.checks.executing import CRATE, GO_MODULE, executor

SUITE = """describe("cart", () => {
  it("adds", () => { console.log({ at: Date.now(), padding: "x".repeat(80) }); });
  describe("tax", () => {
    it("rounds", () => { throw new Error("off by one"); });
    it.skip("later", () => {});
    it("is slow", () => new Promise(done => setTimeout(done, 90)));
  });
});
"""
PYTHON = """import unittest
class T(unittest.TestCase):
    def test_adds(self):
        "Has a docstring."
        print("noise")
    def test_rounds(self):
        for number in range(3):
            with self.subTest(number=number): self.assertFalse(number, "off by one")
    @unittest.skip("no")
    def test_later(self): pass
"""
GO = GO_MODULE | {
    "a/a_test.go": """package a
import "testing"
func TestTax(t *testing.T) {
    t.Run("rounds", func(t *testing.T) { t.Parallel(); t.Error("off by one") })
    t.Run("adds", func(t *testing.T) { t.Parallel(); t.Log("fine") })
}""",
    "b/b_test.go": "package b\nfunc broken() { nope() }\n",
    "c/c_test.go": 'package c\nimport "testing"\nfunc TestOk(t *testing.T) {}\n',
}


@pytest.fixture
def execute(tmp_path, monkeypatch, sandbox):
    return executor(tmp_path, monkeypatch, sandbox)


def script(imports=""):
    return {"package.json": "{}", "a.test.js": f"{imports}{SUITE}"}


def names(attempt):
    return {name: str(case.counts).removeprefix("1 ") for name, case in attempt.tally.cases.items()}


NODE = script("const {describe, it} = require('node:test'); ")
VITEST = script("import {describe, it} from 'vitest'; ")


@pytest.mark.parametrize(
    ("files", "run", "start", "between", "names_all"),
    [
        (script(), "mocha --reporter tap a.test.js", "", " ", True),
        (script(), "mocha --color a.test.js", "", " ", True),
        (script(), "jest --verbose", "a.test.js::", " › ", True),
        (script(), "jest --verbose=false", "a.test.js::", " › ", False),
        (VITEST, "vitest run --reporter=verbose", "a.test.js::", " > ", True),
        (VITEST, "vitest run", "a.test.js::", " > ", False),
        (NODE, "node --test --test-reporter=tap", "", "::", True),
        (NODE, "node --test --test-reporter=spec", "", "::", True),
        (script(), "bun test", "a.test.js::", " > ", True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_javascript_tests_are_named(execute, files, run, start, between, names_all):
    attempt = await execute(files, run)

    statuses = {"tax/rounds": "failed"}
    statuses |= {"adds": "passed", "tax/later": "skipped", "tax/is slow": "passed"} if names_all else {}
    assert names(attempt) == {start + f"cart/{n}".replace("/", between): s for n, s in statuses.items()}
    assert (str(attempt.tally.counts), attempt.tally.names_every_test) == (
        "2 passed, 1 failed, 1 skipped",
        names_all,
    )
    [failure] = attempt.tally.failures
    assert (failure.place, failure.message.lower().removeprefix("error: ").strip("'")) == (
        "a.test.js:4",
        "off by one",
    )


@pytest.mark.parametrize("run", ["jest --verbose", "vitest run --globals --reporter=verbose", "node --test"])
async def test_a_file_that_does_not_load_is_one_failure(execute, run):
    attempt = await execute({"package.json": "{}", "a.test.js": "throw new Error('early');"}, run)

    assert [(case.name, case.is_file) for case in attempt.tally.failures] == [("a.test.js", True)]
    assert (attempt.failed, attempt.tally.names_every_test) == (True, True)


@pytest.mark.parametrize(
    ("run", "start", "unnamed"),
    [
        ("python -m unittest -v", "test_a.T.", ()),
        ("python -m unittest", "test_a.T.", ("adds", "later")),
        ("pytest -v", "test_a.py::T::", ()),
        ("pytest -vs --tb=short", "test_a.py::T::", ()),
        ("pytest -q -rA", "test_a.py::T::", ("later",)),
    ],
)
async def test_a_python_test_counts_once_however_many_subtests_fail(execute, run, start, unnamed):
    attempt = await execute({"test_a.py": PYTHON}, run)

    statuses = {"adds": "passed", "rounds": "failed", "later": "skipped"}
    assert names(attempt) == {f"{start}test_{n}": s for n, s in statuses.items() if n not in unnamed}
    assert str(attempt.tally.counts) == "1 passed, 1 failed, 1 skipped"
    [failure] = attempt.tally.failures
    assert (failure.place, failure.message.endswith("off by one")) == ("test_a.py:8", True)


async def test_a_go_package_that_does_not_build_hides_no_other(execute):
    verbose = await execute(GO, "go test -v ./...", is_confined=False)
    quiet = await execute(GO, "go test ./...", is_confined=False)

    failed = dict.fromkeys(["shop/a::TestTax", "shop/a::TestTax/rounds", "shop/b"], "failed")
    assert names(verbose) == failed | {"shop/a::TestTax/adds": "passed", "shop/c::TestOk": "passed"}
    assert (names(quiet), quiet.tally.names_every_test, verbose.tally.names_every_test) == (
        failed,
        False,
        True,
    )
    for cases in (verbose.tally.cases, quiet.tally.cases):
        rounds, unbuilt = cases["shop/a::TestTax/rounds"], cases["shop/b"]
        assert (rounds.place, rounds.message) == ("a_test.go:4", "off by one")
        assert (unbuilt.place, unbuilt.is_file, "undefined: nope" in unbuilt.message) == (
            "b/b_test.go:2",
            True,
            True,
        )


async def test_cargo_tests_of_one_name_are_told_apart(execute):
    files = {
        "src/lib.rs": "#[test] fn adds() {}",
        "tests/it.rs": '#[test] fn adds() { panic!("off by one") }',
    }
    attempt = await execute(CRATE | files, "cargo test --no-fail-fast --tests")

    assert names(attempt) == {"shop::adds": "passed", "tests/it.rs::adds": "failed"}
    assert [(case.place, case.message) for case in attempt.tally.failures] == [
        ("tests/it.rs:1", "off by one")
    ]


async def test_a_crate_that_does_not_compile_has_failed(execute):
    attempt = await execute(CRATE | {"src/lib.rs": "\npub fn a() { nope() }"}, "cargo test")

    [failure] = attempt.tally.failures
    assert (attempt.failed, failure.is_file, failure.place, "`nope`" in failure.message) == (
        True,
        True,
        "src/lib.rs:2",
        True,
    )


@pytest.mark.parametrize(
    ("file", "text", "run", "failure"),
    [
        (
            "a_spec.rb",
            'RSpec.describe("cart") do\nit("a") {}\nit("b") { raise }\nxit("c") {}\nend',
            "rspec a_spec.rb",
            ("cart b", "a_spec.rb:3"),
        ),
        (
            "a.rb",
            'require "minitest/autorun"\nclass T < Minitest::Test\ndef test_a; end\ndef test_b; flunk; end\n'
            "def test_c; skip; end\nend",
            "ruby a.rb",
            ("T#test_b", "a.rb:4"),
        ),
        (
            "ATest.php",
            "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n"
            "function testA() { $this->assertTrue(true); }\n"
            "function testB() { $this->fail(); }\nfunction testC() { $this->markTestSkipped(); } }",
            "phpunit ATest.php",
            ("ATest::testB", "ATest.php:3"),
        ),
    ],
    ids=["rspec", "minitest", "phpunit"],
)
async def test_other_runners_are_counted(execute, file, text, run, failure):
    tally = (await execute({file: text}, run)).tally

    assert str(tally.counts) == "1 passed, 1 failed, 1 skipped"
    assert [(case.name, case.place) for case in tally.failures] == [failure]


async def test_packages_whose_lines_pnpm_prefixes_are_read_apart(execute):
    files = {"package.json": "{}", "pnpm-workspace.yaml": "packages: [a, b]\n"}
    for name in "ab":
        files[f"{name}/package.json"] = json.dumps({"name": name, "scripts": {"test": "node --test"}})
        files[f"{name}/a.test.js"] = "require('node:test')('adds', () => {});"

    assert names(await execute(files, "pnpm -r --workspace-concurrency=2 test")) == {
        "a::adds": "passed",
        "b::adds": "passed",
    }


@pytest.mark.parametrize("reporter", ["tap", "spec", "junit --test-reporter-destination=report.xml"])
async def test_a_file_that_node_ran_no_test_of_counts_as_none(execute, reporter):
    files = {"a.test.js": "", "b.test.js": "process.exit(0); require('node:test')('adds', () => {});"}
    junit = "report.xml" if "junit" in reporter else None

    assert (
        await execute(files, f"node --test --test-reporter={reporter}", junit=junit)
    ).problem == "It ran no tests."


async def test_a_linter_has_findings_and_no_tests(execute):
    files = {"eslint.config.js": "module.exports = [{rules: {'no-debugger': 2}}];", "a.js": "\ndebugger;"}
    attempt = await execute(files, "echo '0 passed in 1s'; eslint a.js", lint=True)

    assert (attempt.tally, attempt.problem, [each.place for each in attempt.findings]) == (
        None,
        "",
        ["a.js:2"],
    )
