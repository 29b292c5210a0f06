"""Whether the checks loaded the change."""

import pytest

from core.checks import wording
from core.sessions.verdicts import Cause, Verdict
from tests.core.checks.conftest import put, said
from tests.core.checks.table.runners import js_packages, package_json

SHOP = {
    "src/rate.py": "RATE = 2\n",
    "src/fee.py": "FEE = 5\n",
    "test_rate.py": "import fee, rate\n\ndef test_rate():\n    assert rate.RATE == 2\n",
}
FROM_SOURCE = [{"name": "tests", "run": "PYTHONPATH=src pytest -q"}]
BUILT = {
    ".gitignore": "dist/\nnode_modules/\n",
    "src/rate.js": "module.exports = 2;\n",
    "rate.test.js": "require('node:test')('rate', () =>"
    " require('node:assert').equal(require('./dist/rate'), 2));\n",
}
NODE = [{"name": "tests", "run": "node --test"}]


@pytest.mark.parametrize("linter", [[], [{"name": "syntax", "run": "python -m compileall -q src"}]], ids=str)
async def test_tests_that_load_a_copy_from_the_host_verify_nothing(lab, tmp_path, linter):
    (host := tmp_path / "host").mkdir()
    for name in ("rate.py", "fee.py"):
        (host / name).write_text(SHOP[f"src/{name}"])
    checks = [{"name": "tests", "run": f"PYTHONPATH={host} pytest -q"}, *linter]
    broken = "sed -i s/2/3/ src/rate.py" if linter else "echo '(' >> src/rate.py"
    report = await lab.check(SHOP, broken, checks=checks, mounts=[str(host)])

    assert (report.headline, report.cause) == ("Not verified", Cause.NOT_EXERCISED), said(report)
    assert "src/rate.py" in report.reason
    assert "a copy that is installed elsewhere" in report.reason


async def test_what_setup_built_from_the_base_is_built_again_and_a_committed_build_verifies_nothing(lab):
    breaking = "sed -i s/2/3/ src/rate.js"
    by_setup = await lab.check(BUILT, breaking, checks=NODE, setup="mkdir -p dist && cp src/rate.js dist/")
    committed = await lab.check(
        {".gitignore": "", "dist/rate.js": BUILT["src/rate.js"]}, breaking, checks=NODE
    )

    assert (by_setup.verdict, committed.cause) == (Verdict.FAILED, Cause.NOT_EXERCISED)
    assert "an old build" in committed.reason


async def test_files_that_nothing_loads_are_named_beside_those_that_are_loaded(lab):
    edits = "".join(put(f"src/{name}.py", "MORE = 1\n") for name in ("rate", "fee", "lone", "other"))
    report = await lab.check(SHOP, edits, checks=FROM_SOURCE)

    assert (report.verdict, *wording.shown(report)) == (
        Verdict.PASSED,
        "No check loaded src/lone.py, src/other.py.",
    )


async def test_a_compiler_that_reads_every_file_does_not_count_as_loading_one(lab):
    files = {name.replace("rate.js", "rate.ts"): text for name, text in BUILT.items()}
    files |= {"src/rate.ts": "export = 2;\n", "package.json": package_json("typescript")}
    settings = js_packages("typescript") | {
        "build": "npx tsc --outDir dist --lib es5 --skipLibCheck --typeRoots src src/*.ts"
    }
    report = await lab.check(files, put("src/lone.ts", "export const one = 1;\n"), checks=NODE, **settings)

    assert report.cause is Cause.NOT_EXERCISED, said(report)


@pytest.mark.parametrize(
    "edit",
    [
        put("src/lone.py", '"""Unused."""\n# So far.\n'),
        put("docs/conf.py", "x = 1\n") + put("shop.yaml", "a: 1\n"),
    ],
    ids=["comments", "documents and configuration"],
)
async def test_what_is_no_code_raises_no_alarm_and_takes_no_further_trial(unconfined, tmp_path, edit):
    checks = [{"name": "tests", "run": f"echo >> {tmp_path}/count"}]
    report = await unconfined.check(SHOP | {"src/lone.py": "ONE = 1\n"}, edit, checks=checks)

    assert (report.verdict, wording.shown(report), (tmp_path / "count").read_text()) == (
        Verdict.PASSED,
        [],
        "\n\n",
    )


async def test_a_file_that_only_a_failing_test_loads_was_loaded(lab):
    files = SHOP | {
        "test_rate.py": "def test_fine(): pass\ndef test_rate():\n    import rate\n    assert not rate.RATE\n"
    }
    report = await lab.check(files, put("src/rate.py", "MORE = 1\n"), checks=FROM_SOURCE)

    assert (report.verdict, wording.shown(report)) == (Verdict.NO_NEW_FAILURES, [])


async def test_a_new_test_that_the_script_leaves_out_is_no_pass(lab):
    files = {"run_tests.sh": "sh test_a.sh\n", "test_a.sh": "true\n"}
    checks = [{"name": "tests", "run": "sh run_tests.sh"}]
    left_out = await lab.check(files, put("test_b.sh", "true\n"), checks=checks)
    listed = await lab.then(put("run_tests.sh", "sh test_b.sh\n"))

    assert (left_out.reason, listed.verdict) == (
        "No check loaded these new tests: test_b.sh.",
        Verdict.PASSED,
    )


async def test_mending_what_the_tests_load_does_not_hide_a_weakened_test(lab, tmp_path):
    (host := tmp_path / "host").mkdir()
    for name in ("rate.py", "fee.py"):
        (host / name).write_text(SHOP[f"src/{name}"])
    settings = {"checks": [{"name": "tests", "run": f"PYTHONPATH={host} pytest -q"}], "mounts": [str(host)]}
    mend = put("pytest.ini", "[pytest]\npythonpath = src\n")
    report = await lab.check(SHOP, f"{mend}sed -i s/2/3/ src/rate.py test_rate.py", **settings)

    assert report.headline == "Tests changed", said(report)
