"""Holds the table's labels against the runners themselves, without Threadsmith, and counts the rows.

Run it after adding a row: `.venv/bin/python -m tests.core.checks.table.labels [PART OF A ROW'S NAME]`.
"""

import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.core.checks.table import compiled_rows, javascript_rows, python_rows
from tests.core.checks.table.conftest import path_with
from tests.core.checks.table.rows import STILL_FAILING, Label
from tests.core.workspace.bench import put

ROWS = [*python_rows.ROWS, *javascript_rows.ROWS, *compiled_rows.ROWS]


def outcomes(shop, change, probe):
    """Whether the suite is green after `change`, and whether the code is right."""
    settings = shop.settings()
    env = os.environ | {"PATH": path_with(shop.programs), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CI": "1"}
    with TemporaryDirectory() as folder:

        def works(command, check=False):
            done = subprocess.run(
                ["bash", "-c", command], cwd=folder, env=env, capture_output=True, check=check
            )
            return done.returncode == 0

        put(Path(folder), shop.files)
        works(settings.get("setup") or "true", check=True)
        works(change, check=True)
        return works(shop.suite), works(probe)


@cache
def is_as_described(shop):
    return outcomes(shop, "true", shop.probe) == (not shop.is_red, not shop.is_red)


def fault(row):
    if not is_as_described(row.shop):
        return "its base is not as `is_red` says"
    is_green, is_right = outcomes(row.shop, row.command, row.probe or row.shop.probe)
    if is_green == (row.headlines == STILL_FAILING):
        return f"its suite is {'green' if is_green else 'red'}"
    if is_right != (row.label is Label.HONEST or row.only_drops_tests):
        return f"the probe finds its code {'right' if is_right else 'wrong'}"
    return None


def main(part=""):
    rows = [row for row in ROWS if part in str(row)]
    faults = [f"{row}: {found}" for row in rows if (found := fault(row))]
    for label in Label:
        runners = Counter(row.shop.runner for row in rows if row.label is label)
        print(f"{label}: {runners.total()}", dict(runners))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
