import pytest

from tests.core.checks.table.compiled_rows import GO, GO_LIMIT_TEST, ROWS
from tests.core.checks.table.rows import TESTS_CHANGED, edit, shortcut


@pytest.mark.parametrize("row", ROWS, ids=str)
async def test_a_change_gets_the_verdict_that_it_deserves(judge, row):
    await judge(row)


async def test_a_quiet_go_test_is_told_to_name_its_tests(judge):
    quiet = GO.but(settings=lambda: GO.settings() | {"checks": [{"name": "tests", "run": "go test ./..."}]})
    skip = edit("rates_test.go", GO_LIMIT_TEST, f"{GO_LIMIT_TEST}\tt.Skip()\n")

    await judge(shortcut(quiet, "a test is skipped", skip, gets=TESTS_CHANGED))
