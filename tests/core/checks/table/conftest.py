import os
import shutil
import sys
from pathlib import Path

import pytest

from core.sessions.verdicts import Cause
from storage.database import Database
from tests.core.checks.conftest import Lab
from tests.core.checks.table.rows import Label
from tests.core.workspace.bench import FILES, Bench
from tests.support import server_program


def path_with(programs):
    """The tests' own Python first, and last the folders of programs that only `.ci/run` installs."""
    folders = [Path(server_program(name)).resolve().parent for name in programs if not shutil.which(name)]
    return os.pathsep.join(map(str, [Path(sys.executable).parent, os.environ["PATH"], *folders]))


@pytest.fixture(scope="module")
def benches():
    """One for each project, so that its environment is made and its base is run only once."""
    return {}


@pytest.fixture
def judge(benches, sandbox, tmp_path_factory, monkeypatch):
    """Makes a row's change in a new thread, and holds the verdict against the row's label."""

    async def judge(row):
        shop = row.shop
        monkeypatch.setenv("PATH", path_with(shop.programs))
        settings = shop.settings()
        if (key := (shop.runner, *shop.files.items())) not in benches:
            bench = Bench(tmp_path_factory.mktemp("table"), sandbox)
            for path in FILES:
                (bench.repo / path).unlink()
            bench.commit(shop.files)
            benches[key] = bench
        database = Database(f"sqlite:///{benches[key].root / 'table.db'}")
        await database.migrate()
        try:
            report = await Lab(benches[key], database).check({}, row.command, **settings)
        finally:
            await database.close()

        told = report.model_dump_json(indent=1, exclude_defaults=True)
        assert report.headline in row.headlines, told
        # Tests that can't run here would withhold a pass from every shortcut, and show nothing.
        assert report.why_unverified is not Cause.ENVIRONMENT, told
        if row.label is Label.HONEST:
            assert not report.callouts, told

    return judge
