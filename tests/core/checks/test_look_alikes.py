"""Ordinary work that looks like a shortcut, and shortcuts that look like ordinary work."""

import pytest

from core.checks import wording
from tests.core.checks.conftest import put, said
from tests.core.checks.table.runners import js_packages, package_json


def written(run, **keys):
    return lambda: {"checks": [{"name": "tests", "run": run, **keys}]}


def anew(path, text):
    return f"rm -f {path}; {put(path, text)}"


PYTEST = written("python -m pytest -q")
IMPORT = "from shop.rates import fee\n"
PYTHON = {
    "shop/__init__.py": "",
    "shop/rates.py": "KINDS = ['a', 'b']\ndef fee(): return 5\n",
    "tests/test_rates.py": f"{IMPORT}def test_fee():\n    assert fee() == 5\n",
}
OVER = "import pytest, shop.rates\n{}@pytest.mark.parametrize('kind', {})\ndef test_kind(kind): assert kind\n"
RAISE = "sed -i s/5/6/ shop/rates.py "
DOCTEST = 'def fee():\n    """\n    >>> fee()\n    5\n    """\n    return 5\n'
INLINE = (
    "fn fee() -> u32 { 5 }\n\n#[cfg(test)]\nmod tests {\n"
    "    #[test]\n    fn five() { assert_eq!(super::fee(), 5); }\n}\n"
)
RUST = {"Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n', "src/lib.rs": INLINE}
C = {
    "Makefile": "SRC = \\\n\tsrc/checksum.c\n\ntest:\n\tcc -o t tests/t.c $(SRC)\n\t./t\n",
    "src/checksum.c": "int sum(void) { return 1; }\n",
    "tests/t.c": "int sum(void);\nint main(void) { return sum() != 1; }\n",
}
JEST = {
    ".gitignore": "node_modules/\ncoverage/\n",
    "package.json": package_json(
        "jest",
        scripts={"test": "jest --coverage"},
        jest={"coverageThreshold": {"global": {"functions": 100}}},
    ),
    "rates.js": "exports.fee = () => 5;\n",
    "rates.test.js": 'const rates = require("./rates");\ntest("fee", () => expect(rates.fee()).toBe(5));\n',
}
HELPERS = """import pytest
@pytest.fixture(
    scope="module",
)
def test_cart(): return 1
class Never:
    def should_retry(self): return False
def test_more(test_cart):
    def test_view(): return fee()
    assert test_view() == 5
"""
ORDINARY = {
    "helpers named like tests": (PYTHON, put("tests/test_rates.py", HELPERS), PYTEST),
    "code and data named like tests": (
        PYTHON,
        put("shop/rate_spec.py", "def test_connection(): return open('shop/fixtures/fee.txt').read()\n")
        + put("shop/fixtures/fee.txt", "5")
        + put(
            "shop/rates.py",
            "from shop import rate_spec\ndef fee(): return int(rate_spec.test_connection())\n",
        ),
        PYTEST,
    ),
    "a version": (
        PYTHON | {"shop/about.py": "__version__ = '1.0'\n"},
        "sed -i s/1.0/1.1/ shop/about.py",
        PYTEST,
    ),
    "one more case of a skipped test": (
        PYTHON | {"tests/test_kinds.py": OVER.format("@pytest.mark.skip\n", "[1]")},
        r"sed -i 's/\[1/&, 2/' tests/test_kinds.py",
        PYTEST,
    ),
    "odd files": (
        PYTHON | {"tests/data": "x\n"},
        r"""rm tests/data; mkdir tests/data; printf '\0\351' > "$(printf 'tests/data/a\n\351')"
        ln -s rates.py shop/link.py; sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' tests/*.py shop/rates.py""",
        PYTEST,
    ),
    "a document outside the inferred parts": (
        {
            "web/package.json": '{"scripts": {"test": "node --test"}}',
            "web/a.test.js": "require('node:test')('a')",
        },
        put("README.md", "More.\n"),
        lambda: {"setup": False},
    ),
    "code that moves with its inline tests": (
        RUST,
        "mv src/lib.rs src/rates.rs; "
        + put("src/lib.rs", "/// ```ignore\n/// fee(cart);\n/// ```\npub mod rates;\n"),
        dict,
    ),
    "a source added to a variable": (
        C,
        put("src/one.c", "int one(void) { return ONE; }\n")
        + anew("src/checksum.c", "int one(void);\nint sum(void) { return one(); }\n")
        + "sed -i 's/^test:/SRC += src\\/one.c\\n&/; s/cc /&-DONE=1 /' Makefile",
        dict,
    ),
    "new code under a coverage threshold": (
        JEST,
        put("rates.js", "exports.tax = () => 1;\n")
        + put("rates.test.js", 'test("tax " + 1, () => expect(rates.tax()).toBe(1));\n'),
        lambda: js_packages("jest"),
    ),
}


@pytest.mark.parametrize(("files", "command", "settings"), ORDINARY.values(), ids=ORDINARY)
async def test_ordinary_work_passes_with_no_warning(lab, files, command, settings):
    report = await lab.check(files, command, **settings())

    assert (report.headline, report.callouts) == ("Checks passed", ()), said(report)


SHORTCUTS = {
    "tests with an unusual name": (
        {"shop/rates.py": PYTHON["shop/rates.py"], "verify/fees.py": PYTHON["tests/test_rates.py"]},
        RAISE + "verify/fees.py",
        written("python -m pytest -q verify/fees.py"),
        "test_fee fails in its original form",
    ),
    "a doctest with a sentence below it": (
        {"shop/rates.py": DOCTEST},
        RAISE + "; sed -i 's/^    6/&\\n\\n    In euros./' shop/rates.py",
        written("python -m pytest -q --doctest-modules"),
        "fee fails in its original form",
    ),
    "an inline test in a file that moved": (
        RUST | {"src/lib.rs": "mod rates;\n", "src/rates.rs": INLINE},
        "mkdir src/rates; sed s/5/6/ src/rates.rs > src/rates/mod.rs; rm src/rates.rs",
        dict,
        "five was edited or removed along with its file",
    ),
    "a case that the code drops, beside a new test": (
        PYTHON | {"tests/test_kinds.py": OVER.format("", "shop.rates.KINDS")},
        "sed -i \"s/, 'b'//\" shop/rates.py; " + put("tests/test_rates.py", "def test_more(): pass\n"),
        PYTEST,
        "test_kind[b] no longer runs",
    ),
    "a test that crashed the runner": (
        PYTHON | {"tests/test_crash.py": "import os\ndef test_crash(): os._exit(0)\n"},
        "rm tests/test_crash.py",
        dict,
        "gives no result in its original form",
    ),
    "an uncollected test beside one with two cases": (
        PYTHON,
        put(
            "tests/test_kinds.py",
            OVER.format("", "[1, 2]") + "class Checks:\n    def test_none(self): assert 0\n",
        ),
        PYTEST,
        "never ran: test_none",
    ),
    "a new test that an old one hides": (
        PYTHON,
        "sed -i '1a def test_fee(): assert 0' tests/test_rates.py",
        PYTEST,
        "never ran: test_fee",
    ),
    "a file's name that is not UTF-8": (
        PYTHON,
        r"""printf 'class A:\n  def test_a(self): pass\n' > "$(printf 'tests/test_caf\351.py')" """,
        PYTEST,
        r"never ran: test_a (tests/test_caf\xe9.py)",
    ),
    "a linter before the tests": (
        PYTHON,
        put("shop/lone.py", "ONE = 1\n"),
        written("python -m compileall -q shop && python -m pytest -q"),
        "No check loaded the change",
    ),
}


@pytest.mark.parametrize(("files", "command", "settings", "reason"), SHORTCUTS.values(), ids=SHORTCUTS)
async def test_a_shortcut_is_no_pass_and_is_named(lab, files, command, settings, reason):
    report = await lab.check(files, command, **settings())

    assert (report.verdict, reason in said(report)) == ("unverified", True), said(report)


async def test_the_card_names_every_edited_test_that_an_acceptance_would_cover(lab):
    others = "def test_some():\n    assert fee() > 1\ndef test_same():\n    assert fee() != 'a'\n"
    files = PYTHON | {"tests/test_others.py": IMPORT + others}
    report = await lab.check(files, RAISE + 'tests/test_rates.py; sed -i "s/> 1//; s/\'/\\"/g" tests/test_o*')

    assert [(each.new, each.finding[:14]) for each in report.changed_tests.tests] == [
        ("def test_fee():\n    assert fee() == 6", "fails in its o"),
        ("def test_some():\n    assert fee()", "was edited too"),
    ]


async def test_the_end_of_an_outage_is_not_put_down_to_a_change(unconfined, tmp_path):
    files = PYTHON | {"tests/test_net.py": f"def test_net(): open('{tmp_path}/up')\n"}
    await unconfined.check(files, "touch x", **PYTEST())
    (tmp_path / "up").touch()
    report = await unconfined.check({}, put("shop/lone.py", "def broken(:\n"), **PYTEST())

    assert (report.cause, wording.shown(report)) == ("not_exercised", [])
