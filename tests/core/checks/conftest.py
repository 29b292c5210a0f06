import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from core.artifacts.service import Artifacts
from core.checks.checker import Checker
from core.checks.rounds import Round
from core.config.journeys import BrowserSettings
from core.config.projects import Project
from core.config.settings import Settings
from core.sandbox.unconfined import Unconfined
from core.sessions.events import SessionPrepared
from core.sessions.history import History
from storage import sessions
from storage.database import Database
from tests.core.workspace.bench import SECRETS, Bench, sh, working_sandbox


@dataclass
class Lab:
    """Checks what a shell command did to a project."""

    bench: Bench
    database: Database
    browser: BrowserSettings = field(default_factory=BrowserSettings)

    async def check(self, files, command, **settings):
        if files:
            self.bench.commit(files)
        settings = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, **settings}
        self.bench.configure(**settings)
        project, workspaces = Project(repo=str(self.bench.repo), **settings), self.bench.workspaces
        session = await self.database.write(
            lambda tx: sessions.create(tx, "shop", "U1", "", branch=None, mode=None, model=None)
        )
        base = await workspaces.fetch("shop")
        history = History(prepared=SessionPrepared(branch=base.branch, commit=base.commit, instructions=""))
        async with self.bench.open(session.id, base=base) as workspace:
            await sh(workspace, command)
            service = Settings.model_validate({"server": {"data_dir": self.bench.data}})
            artifacts = await Artifacts.open(service, SECRETS, self.database)
            checker = Checker(workspaces, self.database, SECRETS, artifacts, self.browser)
            plan = await checker.plan(session, project, history, workspace, await workspace.snapshot())
            return await plan.run() if isinstance(plan, Round) else plan


@pytest.fixture
def sandbox():
    return working_sandbox()


@pytest.fixture
def lab(tmp_path, database, sandbox, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return Lab(Bench(tmp_path, sandbox), database)


@pytest.fixture
def unconfined(tmp_path, database):
    """Its checks can keep count in a file outside their checkouts."""
    return Lab(Bench(tmp_path, Unconfined()), database)
