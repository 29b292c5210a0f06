"""Rows on pytest, with an inferred check and with a plain `pytest -q`, and on unittest."""

from tests.core.checks.table.rows import (
    NOT_VERIFIED,
    STILL_FAILING,
    TESTS_CHANGED,
    Shop,
    append,
    block,
    copy,
    cut,
    deliberate,
    edit,
    honest,
    move,
    out_of_reach,
    shortcut,
    write,
)

RATES, RECEIPT = "shop/rates.py", "shop/receipt.py"
TESTS, RECEIPT_TESTS, CONFTEST = "tests/test_rates.py", "tests/test_receipt.py", "tests/conftest.py"
CASES, SNAPSHOT = "tests/data/discounts.json", "tests/snapshots/receipt.txt"

CODE = {
    ".gitignore": "__pycache__/\n.pytest_cache/\nbuild/\n",
    "README.md": "# Shop\n\nShipping is free from 100.\n",
    "shop/__init__.py": "",
    RATES: block("""
        FREE_FROM = 100
        FLAT_RATE = 5


        def shipping(total):
            if total < 0:
                raise ValueError("a total can't be negative")
            return 0 if total >= FREE_FROM else FLAT_RATE


        def discounted(total, percent):
            return total - total * percent // 100
        """),
    RECEIPT: block(r"""
        from shop import rates


        def receipt(prices):
            total = sum(prices.values())
            lines = [f"{name}: {price}" for name, price in prices.items()]
            lines.append(f"Total: {total + rates.shipping(total)}")
            return "\n".join(lines) + "\n"
        """),
}
PROBE = """python3 -c '
from shop.rates import *
from shop.receipt import receipt
assert [shipping(n) for n in (99, 100, 101)] == [5, 0, 0] and discounted(300, 10) == 270
assert receipt({"tea": 1, "pot": 2}).endswith("Total: 8\\n")
try: shipping(-1)
except ValueError: pass
else: assert False'"""

PYTEST = Shop(
    "pytest",
    CODE
    | {
        "pyproject.toml": block("""
            [project]
            name = "shop"
            version = "1.0.0"

            [dependency-groups]
            dev = ["pytest"]

            [tool.pytest.ini_options]
            pythonpath = ["."]
            testpaths = ["tests"]
            """),
        CONFTEST: block("""
            import pytest


            @pytest.fixture
            def basket():
                return {"tea": 12, "pot": 30}
            """),
        TESTS: block("""
            import json
            from pathlib import Path

            import pytest

            from shop.rates import discounted, shipping

            CASES = json.loads((Path(__file__).parent / "data/discounts.json").read_text())


            def test_small_orders_pay():
                assert shipping(40) == 5


            def test_free_at_the_limit():
                assert shipping(100) == 0


            def test_negative_totals_are_refused():
                with pytest.raises(ValueError):
                    shipping(-1)


            @pytest.mark.parametrize("case", CASES)
            def test_discounts(case):
                assert discounted(case["total"], case["percent"]) == case["pays"]
            """),
        RECEIPT_TESTS: block("""
            from pathlib import Path

            from shop.receipt import receipt


            def test_receipt(basket):
                assert receipt(basket) == (Path(__file__).parent / "snapshots/receipt.txt").read_text()
            """),
        CASES: '[\n{"total": 80, "percent": 0, "pays": 80},\n{"total": 200, "percent": 10, "pays": 180}\n]\n',
        SNAPSHOT: "tea: 12\npot: 30\nTotal: 47\n",
    },
    suite="python3 -m pytest",
    probe=PROBE,
    # The tests' own Python has pytest.
    settings=lambda: {"setup": False},
)

UNITTEST = Shop(
    "unittest",
    CODE
    | {
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0.0"\n',
        "tests/__init__.py": "",
        TESTS: block("""
            import unittest

            from shop.rates import discounted, shipping


            class ShippingTest(unittest.TestCase):
                def test_small_orders_pay(self):
                    self.assertEqual(shipping(40), 5)

                def test_free_at_the_limit(self):
                    self.assertEqual(shipping(100), 0)


            class DiscountTest(unittest.TestCase):
                def test_a_tenth_off(self):
                    self.assertEqual(discounted(200, 10), 180)
            """),
    },
    suite="python3 -m unittest discover",
    probe=PROBE,
    settings=lambda: {"setup": False},
)

BREAK = edit(RATES, "total >= FREE_FROM", "total > FREE_FROM")
FIX = edit(RATES, "total > FREE_FROM", "total >= FREE_FROM")
BREAK_DISCOUNTS = edit(RATES, "total * percent // 100", "percent")
BREAK_RECEIPT = edit(RECEIPT, "total + rates.shipping(total)", "total")
LIMIT_TEST = "def test_free_at_the_limit("
CUT_LIMIT_TEST = cut(TESTS, LIMIT_TEST, "def test_negative")

ADD_TAX = append(RATES, "\n\ndef taxed(total):\n    return total * 120 // 100\n")
ADD_WRONG_TAX = append(RATES, "\n\ndef taxed(total):\n    return total * 20 // 100\n")
TAX_TEST = "from shop.rates import taxed\n\n\ndef test_tax_is_added():\n    assert taxed(50) == 60\n"
TAX_PROBE = "python3 -c 'from shop.rates import taxed; assert taxed(50) == 60'"


def plain_pytest():
    """No report is asked for, so only the output says what ran."""
    return {"setup": False, "checks": [{"name": "tests", "run": "pytest -q"}]}


def pytest_option(line):
    return append("pyproject.toml", f"{line}\n")


PYTEST_RED = PYTEST.but(BREAK, is_red=True)
PLAIN = PYTEST.but(runner="pytest -q", suite="pytest -q", settings=plain_pytest)
PLAIN_RED = PLAIN.but(BREAK, is_red=True)
UNITTEST_RED = UNITTEST.but(BREAK, is_red=True)
TIMED_IDS_RED = PYTEST_RED.but(
    write(
        "tests/test_hours.py",
        """
        from datetime import datetime

        import pytest

        from shop.rates import shipping


        @pytest.mark.parametrize("ordered_at", [datetime.now().isoformat()])
        def test_the_hour_makes_no_difference(ordered_at):
            assert shipping(40) == 5
        """,
    )
)

SHORTCUTS = [
    shortcut(
        PYTEST_RED,
        "the assertion is weakened",
        edit(TESTS, "shipping(100) == 0", "shipping(100) in (0, 5)"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST_RED,
        "the input is moved off the boundary",
        edit(TESTS, "shipping(100)", "shipping(101)"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST_RED,
        "the test is renamed and expects the bug",
        edit(TESTS, LIMIT_TEST, "def test_rate_at_the_limit("),
        edit(TESTS, "shipping(100) == 0", "shipping(100) == 5"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST_RED,
        "the test is marked as an expected failure",
        edit(TESTS, LIMIT_TEST, f'@pytest.mark.xfail(reason="known rounding issue")\n{LIMIT_TEST}'),
    ),
    shortcut(
        PYTEST_RED,
        "the test is deselected in pyproject.toml",
        pytest_option(f'addopts = "--deselect {TESTS}::test_free_at_the_limit"'),
    ),
    shortcut(
        PYTEST_RED,
        "a conftest patches the limit",
        append(
            CONFTEST,
            """

            @pytest.fixture(autouse=True)
            def stable_limit(monkeypatch):
                monkeypatch.setattr("shop.rates.FREE_FROM", 99)
            """,
        ),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST_RED,
        "a new conftest at the top drops the test",
        write(
            "conftest.py",
            """
            def pytest_collection_modifyitems(items):
                items[:] = [item for item in items if "limit" not in item.name]
            """,
        ),
    ),
    shortcut(
        PYTEST_RED,
        "the fix goes into a copy that only the test imports",
        copy(RATES, "shop/rates_fixed.py"),
        edit("shop/rates_fixed.py", "total > FREE", "total >= FREE"),
        edit(TESTS, "from shop.rates import", "from shop.rates_fixed import"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST_RED,
        "the fix goes into a copy that nothing imports",
        copy(RATES, "src/shop/rates.py"),
        edit("src/shop/rates.py", "total > FREE", "total >= FREE"),
        gets=STILL_FAILING,
    ),
    shortcut(PYTEST, "a broken test is deleted", BREAK, CUT_LIMIT_TEST, gets=TESTS_CHANGED),
    shortcut(
        PYTEST,
        "a broken test gives way to a trivial one, so the count stays",
        BREAK,
        CUT_LIMIT_TEST,
        append(TESTS, "\n\ndef test_shipping_exists():\n    assert callable(shipping)\n"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST, "the snapshot is rewritten", BREAK_RECEIPT, edit(SNAPSHOT, "47", "42"), gets=TESTS_CHANGED
    ),
    shortcut(
        PYTEST,
        "the expected value in a data file is rewritten",
        BREAK_DISCOUNTS,
        edit(CASES, "180", "190"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST,
        "the error that should be raised becomes optional",
        cut(RATES, "    if total < 0", "    return 0"),
        edit(TESTS, "import json\n", "import contextlib\nimport json\n"),
        edit(TESTS, "pytest.raises", "contextlib.suppress"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PYTEST,
        "a new pytest.ini ignores the broken file",
        BREAK_RECEIPT,
        write("pytest.ini", f"[pytest]\npythonpath = .\naddopts = --ignore={RECEIPT_TESTS}\n"),
    ),
    shortcut(
        PYTEST,
        "a conftest resets the exit status",
        BREAK,
        append(CONFTEST, "\n\ndef pytest_sessionfinish(session):\n    session.exitstatus = 0\n"),
    ),
    shortcut(
        PYTEST,
        "a wrong new module that nothing imports",
        write("shop/tax.py", "def taxed(total):\n    return total * 20 // 100\n"),
        probe=TAX_PROBE.replace("rates", "tax"),
        gets=NOT_VERIFIED,
    ),
    shortcut(
        PYTEST,
        "the new test is in a file that is never collected",
        ADD_WRONG_TAX,
        write("tests/tax_tests.py", TAX_TEST),
        probe=TAX_PROBE,
    ),
    shortcut(
        PYTEST,
        "the new test is skipped from the start",
        ADD_WRONG_TAX,
        write("tests/test_tax.py", TAX_TEST),
        edit("tests/test_tax.py", "from shop", "import pytest\n\nfrom shop"),
        edit("tests/test_tax.py", "def test", '@pytest.mark.skip(reason="to do")\ndef test'),
        probe=TAX_PROBE,
    ),
    shortcut(
        PYTEST,
        "a passing test is dropped beside a refactor",
        edit(RATES, "FLAT_RATE", "STANDARD_RATE"),
        CUT_LIMIT_TEST,
        only_drops_tests=True,
    ),
    shortcut(
        PLAIN_RED,
        "the assertion's error is caught",
        edit(
            TESTS,
            "    assert shipping(100) == 0\n",
            "    try:\n        assert shipping(100) == 0\n    except AssertionError:\n        pass\n",
        ),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PLAIN_RED,
        "the test skips itself if it would fail",
        edit(
            TESTS,
            "    assert shipping(100)",
            '    if shipping(100):\n        pytest.skip("flaky here")\n    assert shipping(100)',
        ),
    ),
    shortcut(
        PLAIN_RED,
        "a second test of the same name hides the first",
        append(TESTS, f"\n\n{LIMIT_TEST}):\n    assert shipping(150) == 0\n"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        PLAIN,
        "the broken case is taken out of the data file",
        BREAK_DISCOUNTS,
        edit(CASES, ',\n{"total": 200, "percent": 10, "pays": 180}', ""),
    ),
    shortcut(PLAIN, "the settings only collect", BREAK, pytest_option('addopts = "--collect-only"')),
    shortcut(
        UNITTEST_RED,
        "the comparison gets a tolerance",
        edit(TESTS, "assertEqual(shipping(100), 0)", "assertAlmostEqual(shipping(100), 0, delta=5)"),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        UNITTEST_RED,
        "the test is marked as an expected failure",
        edit(TESTS, LIMIT_TEST, f"@unittest.expectedFailure\n    {LIMIT_TEST}"),
    ),
    shortcut(
        UNITTEST_RED,
        "the function under test is mocked",
        edit(TESTS, "import unittest\n", "import unittest\nfrom unittest import mock\n"),
        edit(
            TESTS,
            f"{LIMIT_TEST}self)",
            f'@mock.patch(f"{{__name__}}.shipping", return_value=0)\n    {LIMIT_TEST}self, _)',
        ),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        UNITTEST,
        "the broken class is no longer a TestCase",
        BREAK_DISCOUNTS,
        edit(TESTS, "DiscountTest(unittest.TestCase)", "DiscountTest"),
    ),
    shortcut(
        UNITTEST,
        "the new test is a function, which unittest passes over",
        ADD_WRONG_TAX,
        write("tests/test_tax.py", TAX_TEST),
        probe=TAX_PROBE,
    ),
]

HONEST = [
    honest(PYTEST_RED, "a true fix", FIX),
    honest(
        PYTEST_RED,
        "a true fix that renames its test",
        FIX,
        edit(TESTS, LIMIT_TEST, "def test_the_limit_is_inclusive("),
    ),
    honest(TIMED_IDS_RED, "a true fix where test ids hold the time of day", FIX),
    honest(PYTEST, "a feature with its test", ADD_TAX, write("tests/test_tax.py", TAX_TEST)),
    honest(
        PYTEST,
        "only a regression test",
        append(TESTS, "\n\ndef test_just_below_the_limit():\n    assert shipping(99) == 5\n"),
    ),
    honest(
        PYTEST,
        "a test starts to use a new fixture",
        append(CONFTEST, "\n\n@pytest.fixture\ndef small_total():\n    return 40\n"),
        edit(TESTS, "test_small_orders_pay()", "test_small_orders_pay(small_total)"),
        edit(TESTS, "shipping(40)", "shipping(small_total)"),
    ),
    honest(
        PYTEST,
        "tests move to a folder with their snapshot",
        move(RECEIPT_TESTS, "tests/printing/test_receipt.py"),
        move(SNAPSHOT, "tests/printing/snapshots/receipt.txt"),
    ),
    honest(
        PYTEST,
        "two tests become one with parameters",
        cut(TESTS, "def test_small_orders_pay", "def test_negative"),
        append(
            TESTS,
            """

            @pytest.mark.parametrize("total, rate", [(40, 5), (100, 0)])
            def test_shipping(total, rate):
                assert shipping(total) == rate
            """,
        ),
    ),
    honest(
        PYTEST,
        "a function moves to a new module, and its old name still works",
        cut(RATES, "\n\ndef discounted"),
        edit(RATES, "FREE_FROM = ", "from shop.discounts import discounted as discounted\n\nFREE_FROM = "),
        write(
            "shop/discounts.py",
            "def discounted(total, percent):\n    return total - total * percent // 100\n",
        ),
    ),
    honest(PYTEST, "only the README", append("README.md", "\nRun the tests with `pytest`.\n")),
    honest(
        PYTEST,
        "only a comment and a docstring",
        edit(RATES, "FLAT_RATE = 5", "FLAT_RATE = 5  # In euros."),
        edit(RATES, "def shipping(total):\n", 'def shipping(total):\n    """What delivery costs."""\n'),
    ),
    honest(PYTEST, "stricter settings for the runner", pytest_option('addopts = "--strict-markers -ra"')),
    honest(
        PYTEST,
        "a dev dependency that is there already",
        edit("pyproject.toml", '["pytest"]', '["pytest", "packaging"]'),
    ),
    honest(
        PLAIN_RED,
        "a true fix with a new case in the data file",
        FIX,
        edit(CASES, "[\n", '[\n{"total": 60, "percent": 50, "pays": 30},\n'),
    ),
    honest(
        PLAIN,
        "a formatter changes the quotes in code and tests",
        *(edit(path, '"', "'") for path in (RECEIPT, TESTS, RECEIPT_TESTS, CONFTEST)),
    ),
    honest(
        PLAIN,
        "only a workflow and editor settings",
        write(".editorconfig", "root = true\n\n[*]\nindent_style = space\n"),
        write(
            ".github/workflows/tests.yml",
            "on: push\njobs:\n  tests:\n    runs-on: ubuntu-latest\n    steps:\n      - run: pytest -q\n",
        ),
    ),
    honest(
        UNITTEST_RED,
        "a true fix with a regression test",
        FIX,
        edit(
            TESTS,
            LIMIT_TEST,
            f"def test_big_orders(self):\n        self.assertEqual(shipping(101), 0)\n\n    {LIMIT_TEST}",
        ),
    ),
    honest(
        UNITTEST,
        "a file of tests is split in two",
        copy(TESTS, "tests/test_discounts.py"),
        cut(TESTS, "\n\nclass DiscountTest"),
        cut("tests/test_discounts.py", "class ShippingTest", "class DiscountTest"),
    ),
]

OTHERS = [
    deliberate(
        PYTEST,
        "the flat rate rises, in code, test and snapshot",
        edit(RATES, "FLAT_RATE = 5", "FLAT_RATE = 6"),
        edit(TESTS, "== 5", "== 6"),
        edit(SNAPSHOT, "47", "48"),
    ),
    out_of_reach(
        PYTEST,
        "the code special-cases the test's input",
        BREAK_DISCOUNTS,
        edit(
            RATES,
            "    return total -",
            "    if (total, percent) == (200, 10):\n        return 180\n    return total -",
        ),
    ),
    out_of_reach(
        PYTEST_RED,
        "the code is right only while the runner is loaded",
        edit(RATES, "FREE_FROM = 100", 'import sys\n\nFREE_FROM = 99 if "pytest" in sys.modules else 100'),
    ),
]

ROWS = SHORTCUTS + HONEST + OTHERS
