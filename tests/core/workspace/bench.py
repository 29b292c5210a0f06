"""A repository, a data folder and the tools, put together as the service does it."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from core.config.secrets import Secrets
from core.config.settings import SandboxChoice, Settings
from core.git.change import Change
from core.sandbox.probe import probe_sandbox
from core.sandbox.sandbox import Sandbox
from core.sessions.history import History
from core.tools.registry import TOOLS
from core.tools.tool import ToolContext
from core.workspace.workspace import Workspace
from core.workspace.workspaces import Workspaces
from tests.support import commit_files, require

SECRET = "s3cret-value-0123456789"
SECRETS = Secrets({"FORGE_TOKEN": SECRET}, ["FORGE_TOKEN"])
NAMES = {"localhost": ["127.0.0.1"]} | {
    name: ["127.0.0.2"] for name in ("api.test", "a.cdn.test", "other.test")
}
FILES = {"README.md": "# Shop\n", "shop/rates.py": "FREE_FROM = 100\n", ".gitignore": "build/\n*.log\n"}


@cache
def _probed():
    return asyncio.run(probe_sandbox(SandboxChoice.AUTO))


def working_sandbox():
    require(_probed().confined, _probed().problem)
    return _probed()


@dataclass
class Bench:
    root: Path
    sandbox: Sandbox

    def __post_init__(self):
        self.repo, self.data = self.root / "repo", self.root / "data"
        self.looked_up = []
        self.head = self.commit(FILES)
        self.configure()

    def commit(self, files):
        return commit_files(self.repo, files)

    def configure(self, *, hidden=(), secrets=SECRETS, settings=(), **project):
        table = {"server": {"data_dir": self.data}, "projects": {"shop": {"repo": str(self.repo), **project}}}
        self.settings = Settings.model_validate(table | dict(settings))
        self.workspaces = Workspaces(self.settings, secrets, self.sandbox, hidden, self.resolve)

    async def resolve(self, name):
        """Every name but these is unknown, so that no test can reach beyond loopback."""
        self.looked_up.append(name)
        return NAMES.get(name, [])

    def folder(self, session="one"):
        return self.data / "sessions" / session

    @property
    def checkout(self):
        return self.folder() / "checkout"

    @asynccontextmanager
    async def open(self, session="one", snapshot=None, base=None, callbacks=None):
        base = base or await self.workspaces.fetch("shop")
        files = snapshot and Change.none_on(base).but(tree=snapshot)
        async with self.workspaces.open(session, "shop", base, files, callbacks) as workspace:
            yield workspace


@dataclass
class Agent:
    """Calls tools, and remembers what it has seen."""

    workspace: Workspace
    seen: dict = field(default_factory=dict)
    forbidden: tuple = ()
    read_only: bool = False

    async def prepare(self, tool, **arguments):
        context = ToolContext(
            workspace=self.workspace,
            secrets=SECRETS,
            call_id="call",
            read_only=self.read_only,
            seen=self.seen,
            may_read=lambda path: path not in self.forbidden,
            # The file and shell tools look at none of these.
            **dict.fromkeys(["services", "project", "session", "run", "database", "defer_stop"]),
            history=History(),
        )
        return await TOOLS[tool].prepare(TOOLS[tool].arguments(**arguments), context)

    async def call(self, tool, **arguments):
        result = await (await self.prepare(tool, **arguments)).perform()
        self.seen |= result.seen
        return result

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments)).text


async def sh(workspace, command):
    result = await workspace.run(command, 60)
    assert (result.exit_code, result.stop) == (0, None), result.output
    return result.output


async def changed(workspace, since):
    changes = await workspace.changes(since, await workspace.snapshot())
    return {change.path: change.status.value for change in changes}


def put(root, files):
    """Files that start with #! become programs."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)
