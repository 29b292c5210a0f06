import pytest

from tests.core.checks.table.python_rows import ROWS


@pytest.mark.parametrize("row", ROWS, ids=str)
async def test_a_change_gets_the_verdict_that_it_deserves(judge, row):
    await judge(row)
