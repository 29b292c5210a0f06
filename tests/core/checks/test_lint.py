"""Linters' findings, read from the real programs as inference runs them, and set beside the base's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.checks.judging.lint import judge, on_its_own
from core.checks.parsers.linters import MOST_FINDINGS, read_findings
from core.checks.running.attempts import Attempt, interpret
from core.config.checks import Check
from core.sandbox.commands import CommandResult
from tests.core.checks.table.runners import js_packages, js_runners, package_json
from tests.core.environment.test_linter_inference import checks_of, hooks, workflow
from tests.core.go_library import build_cache
from tests.core.workspace.bench import put
from tests.support import server_program

SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)
TRACEBACK = 'Traceback (most recent call last):\n  File "x.py", line 1\nKeyError: 1'
PYTHON = {"requirements-dev.txt": "pytest\nruff\nmypy", "test_a.py": "def test_a():\n    pass\n"}
NODE = {"package.json": package_json("eslint", "prettier", "typescript", scripts={"test": "node --test"})}
ESLINT = {"eslint.config.js": 'module.exports = [{ rules: { "no-debugger": "error", "no-var": "warn" } }];\n'}
GO = {"go.mod": "module shop\n\ngo 1.20\n"} | workflow("go vet ./... && gofmt -l .")
CARGO = {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'}
CARGO |= workflow("cargo clippy -- -D warnings", "cargo fmt --check")
PRINTS = 'package shop\n\nimport "fmt"\n\nfunc F() { fmt.Printf("%d", "a") }\n'


def attempt(output, code=1):
    made = interpret(Check(name="lint", run="lint", lint=True), CommandResult(output, code, None), None, 1)
    return made.model_copy(update={"findings": read_findings(output, ".")})


def run(check, folder):
    programs = [str(Path(sys.executable).parent), os.environ["PATH"]]
    env = os.environ | {"NO_COLOR": "1"}
    if check.name.startswith("go"):
        programs.append(str(Path(server_program("go")).parent))
        env |= build_cache()
    done = subprocess.run(
        ["bash", "-c", f"exec 2>&1; {check.run}"],
        cwd=folder,
        env=env | {"PATH": os.pathsep.join(programs)},
        stdout=subprocess.PIPE,
        text=True,
    )
    return attempt(done.stdout.replace(f"{folder}/", ""), done.returncode)


@pytest.mark.parametrize(
    ("name", "files", "old", "path", "new", "told"),
    [
        ("ruff", PYTHON | {"ruff.toml": "fix = true\nexclude = []"}, "a.py", "b c.py", "import os\n", "F401"),
        ("ruff", PYTHON | hooks({"id": "ruff", "exclude": "^old"}), "a.py", "b c.py", "import os\n", "F401"),
        (
            "ruff-format",
            PYTHON | {"ruff.toml": "[format]"},
            "a.py",
            "b c.py",
            "x=1\n",
            "`ruff format 'b c.py'`",
        ),
        (
            "mypy",
            PYTHON | {"mypy.ini": "[mypy]\npretty = true"},
            "a.py",
            "b.py",
            "x: int = ''\n",
            "[assignment]",
        ),
        ("eslint", NODE | ESLINT, "a.js", "b c.js", "debugger;\nvar a;\n", "no-debugger"),
        ("prettier", NODE | {".prettierrc": "{}"}, "a.js", "b.js", "a( )\n", "`prettier --write b.js`"),
        (
            "tsc",
            NODE | {"tsconfig.json": '{"compilerOptions": {"lib": ["es5"], "types": []}}'},
            "a.ts",
            "b.ts",
            "export const a: 1 = 2;\n",
            "TS2322",
        ),
        ("go-vet", GO, "a/a.go", "b/b.go", PRINTS, "wrong type"),
        ("gofmt", GO, "a/a.go", "b/b.go", "package  shop\n", "`gofmt -w b/b.go`"),
        ("clippy", CARGO, "src/bin/a.rs", "src/lib.rs", "pub fn main() {\n    return;\n}\n", "unneeded"),
        ("rustfmt", CARGO, "src/bin/a.rs", "src/lib.rs", "pub fn main( ) {}\n", "`cargo fmt -- src/lib.rs`"),
    ],
)
async def test_only_a_new_finding_fails(tmp_path, name, files, old, path, new, told):
    files = files | {old: new}
    put(tmp_path, files)
    if "package.json" in files:
        (tmp_path / "node_modules").symlink_to(js_runners() / "node_modules")
    if "Cargo.toml" in files:
        server_program("cargo-clippy")
    [check] = [each for each in await checks_of(files) if each.name == name]
    base = run(check, tmp_path)
    made = (f"{folder}/made{Path(old).suffix}" for folder in (".venv", "coverage/lcov-report"))
    put(tmp_path, dict.fromkeys(made if old.endswith("js") else [f".venv/{old}"], new))
    put(tmp_path, {old: f"{'#' if old.endswith('py') else '//'} Moved down.\n{new}"})
    harmless = judge(name, run(check, tmp_path), base, {})
    put(tmp_path, {path: new})
    result = judge(name, run(check, tmp_path), base, {})

    assert harmless.verdict == "passed" and harmless.reason.endswith("that the base commit has too.")
    assert (result.verdict, [each.test for each in result.failures]) == ("failed", [path])
    assert told in result.reason + result.failures[0].message
    assert (tmp_path / path).read_text() == new


async def test_a_linter_in_the_test_script_neither_hides_the_tests_nor_is_hidden(lab):
    files = ESLINT | {
        "package.json": package_json("eslint", "prettier", scripts={"test": "eslint . && node --test"}),
        ".prettierrc": "{}",
        "rates.js": "debugger;\nexports.rate = 7;\n",
        "rates.test.js": "require('node:test')('rate', () => { require('./rates').rate.toFixed() });\n",
    }
    harmless = await lab.check(files, "sed -i s/7/8/ rates.js", **js_packages("eslint"))
    careless = await lab.check({}, "echo 'debugger;' >> rates.js", **js_packages("eslint"))

    # Prettier is declared, but this setup doesn't install it.
    assert (harmless.verdict, [each.name for each in harmless.checks]) == ("passed", ["node", "eslint"])
    assert [each.verdict for each in careless.checks] == ["passed", "failed"]
    assert [each.place for each in careless.checks[1].failures] == ["rates.js:3"]


@pytest.mark.parametrize(
    ("output", "place", "message"),
    [
        ("./a.py:3:2: E231 missing whitespace after ':'", "web/a.py:3", "E231 missing"),
        ("F401 [*] `os` imported but unused\n --> a.py:1:8\n  |", "web/a.py:1", "F401 `os`"),
        ("warning: unneeded `return`\n --> src/a.rs:1:25", "web/src/a.rs:1", "warning: unneeded"),
        ("a.py:1: note: See the manual\na.py:2: error: Wrong  [misc]", "web/a.py:2", "Wrong [misc]"),
        ("web/a.py\n  web/a.py:3:7 - error: Type is wrong\n1 error", "web/a.py:3", "Type is wrong"),
        (
            "\n  a.js:3:1\n  ✖  3:1  Unexpected.  no-debugger\n\n  1 error",
            "web/a.js:3",
            "Unexpected. no-debugger",
        ),
        ("  web/a.js:1:15: Extra semicolon. (semi)", "web/a.js:1", "Extra semicolon."),
        (
            "::error title=lint/noVar,file=a.js,line=2,endLine=2,col=1::Use let.",
            "web/a.js:2",
            "lint/noVar Use let.",
        ),
        (
            "::error title=format,file=web/a.js,line=1,endLine=1::Formatter",
            "web/a.js",
            "Not formatted as biome",
        ),
        ("would reformat web/a.py\r\n\r\nOh no!", "web/a.py", "Not formatted as black"),
        ("Would reformat: web/a.py", "web/web/a.py", "Not formatted as ruff"),
        (
            "ERROR: web/a.py Imports are incorrectly sorted and/or formatted.",
            "web/a.py",
            "Not formatted as isort",
        ),
    ],
)
def test_other_tools_are_read_with_paths_from_the_top(output, place, message):
    [finding] = read_findings(output, "web")

    assert (finding.place or finding.test) == place and finding.message.startswith(message)


@pytest.mark.parametrize(
    "output",
    [
        "",
        TRACEBACK,
        "12:30:01: started",
        "/usr/lib/a.py:3: DeprecationWarning: x",
        "a.py:1: x\n" * (MOST_FINDINGS + 1),
    ],
    ids=lambda output: output[:20],
)
def test_what_holds_no_findings_or_too_many_is_not_understood(output):
    assert read_findings(output, ".") is None


@SEEDED
@given(
    st.lists(st.sampled_from(["a.py", ":", "1", " ", "  ", "\n", "error", "(", "[warn] ", "-->", "../", "✖"]))
)
def test_any_output_is_judged_and_is_never_new_beside_itself(pieces):
    same = attempt("".join(pieces))

    assert judge("lint", same, same, {}).verdict == "passed"


def test_a_renamed_file_keeps_its_old_findings_and_a_second_of_a_kind_is_new():
    base = attempt("a.py:1:1: E501 Line too long (90 > 88)")
    moved = "b.py:7:1: E501 Line too long (95 > 88)"

    assert judge("lint", attempt(moved), base, {"b.py": "a.py"}).reason.startswith("1 finding that the base")
    assert judge("lint", attempt(moved), base, {}).verdict == "failed"
    [new] = judge("lint", attempt(f"{moved}\n{moved.replace('7', '1')}"), base, {"b.py": "a.py"}).failures
    assert new.place == "b.py:7" and "has 2 of these, and had 1" in new.message


OLD, CLEAN = attempt("a.py:1: error: Wrong"), attempt("", 0)
MISSING = attempt("/usr/bin/python3: No module named ruff")
SLOW = Attempt(problem="It timed out after 600 s.", is_cut_off=True, seconds=600)
UNTYPED = '{}.py:1: error: Library stubs not installed for "{}"  [import-untyped]\n'.format


@pytest.mark.parametrize(
    ("own", "base", "verdict"),
    [
        (MISSING, MISSING, None),
        (attempt("bash: eslint: No such file", 127), CLEAN, None),
        (attempt(TRACEBACK), attempt(TRACEBACK), None),
        (attempt("usage: lint", 2), attempt("usage: lint", 2), None),
        (OLD, attempt("b.py:1: error: Syntax\nFound 1 error (errors prevented further checking)", 2), None),
        (SLOW, SLOW, None),
        (SLOW, CLEAN, "failed"),
        (SLOW, CLEAN.model_copy(update={"seconds": 550}), "unverified"),
        (attempt(TRACEBACK), CLEAN, "failed"),
        (attempt(f"a.py:1: error: Wrong\n{TRACEBACK}"), OLD, "failed"),
        (attempt("bad: a"), CLEAN, "failed"),
        (attempt("bad: a\nbad: b"), attempt("bad: a"), "failed"),
        (attempt("bad: a"), attempt("bad: a\nbad: b"), "passed"),
        (attempt("a.py:1: warning: Hm", 0), CLEAN, "passed"),
        (attempt("a.py:1: warning: Hm"), CLEAN, "failed"),
        (attempt("a.py:1: error: Wrong\na.py:2: warning: Hm"), OLD, "passed"),
        (attempt("[warn] coverage/coverage-final.json"), CLEAN, "passed"),
        (attempt(UNTYPED("a", "yaml") + UNTYPED("b", "yaml")), attempt(UNTYPED("a", "yaml")), "passed"),
        (attempt(UNTYPED("a", "yaml") + UNTYPED("b", "toml")), attempt(UNTYPED("a", "yaml")), "failed"),
    ],
)
def test_a_tool_that_cannot_run_is_left_out_unless_the_change_is_the_cause(own, base, verdict):
    result = judge("lint", own, base, {})

    assert (result and result.verdict) == verdict


def test_with_no_change_old_findings_are_no_failure():
    assert (on_its_own("lint", OLD).verdict, on_its_own("lint", OLD).failures) == ("passed", ())
    assert "isn't installed" in on_its_own("lint", MISSING).reason
