import asyncio
import hashlib
import sys
import uuid
from dataclasses import replace
from pathlib import Path
from subprocess import run

import pytest

from core.errors import FileError, WorkspaceError
from core.sandbox import launcher, processes
from core.sandbox.folder import Folder
from core.workspace.outputs import MOST_FILES, OutputFile, read_output
from tests.core.workspace.bench import changed, put, sh
from tests.support import until

SERVICE = """
import asyncio, sys
from pathlib import Path
from core.config.secrets import Secrets
from core.config.settings import SandboxChoice, Settings
from core.sandbox.probe import probe_sandbox
from core.workspace.workspaces import Workspaces

async def main(data, repo, choice, command):
    settings = Settings(server={"data_dir": data}, projects={"shop": {"repo": repo}})
    workspaces = Workspaces(settings, Secrets({}), await probe_sandbox(SandboxChoice(choice)))
    async with workspaces.open("one", "shop", await workspaces.fetch("shop"), None) as workspace:
        await workspace.run(command, 60)

asyncio.run(main(*sys.argv[1:]))
"""


class Family:
    """A command with a child that ignores polite signals, and in a sandbox leaves its session too."""

    def __init__(self, bench):
        self.mark, self.started = uuid.uuid4().hex, (bench.checkout / "started").exists
        detach = "setsid" if bench.sandbox.confined else ""
        child = f"""({detach} sh -c 'trap "" TERM HUP; touch started; sleep 60; :' {self.mark} &)"""
        self.background = f"{child}; until [ -e started ]; do sleep 0.01; done"
        self.command = f"{self.background}; sleep 60"

    def is_gone(self):
        return self.mark.encode() not in run(["ps", "-Aww", "-o", "args"], capture_output=True).stdout


async def test_the_agents_own_git_works(either):
    async with either.open() as workspace:
        script = """set -e
            echo more >> README.md; git diff --numstat; git stash -q; git status --short; git stash pop -q
            git commit -qam More; git log --format=%s; git branch --show-current; git rev-parse origin/main"""
        assert await sh(workspace, script) == f"1\t0\tREADME.md\nMore\nChange files\nmain\n{either.head}\n"
        assert await changed(workspace, either.head) == {"README.md": "modified"}


async def test_a_command_gets_the_projects_variables_and_none_of_the_services(either, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "token")
    either.configure(env={"STAGE": "test"})
    async with either.open() as workspace:
        shown = await sh(workspace, 'cat; echo "$STAGE,$SLACK_BOT_TOKEN,$PWD,$OUTPUT_DIR"')
        assert shown == f"test,,{workspace.checkout_path},{workspace.output_path}\n"


async def test_both_streams_arrive_in_order(either):
    async with either.open() as workspace:
        assert await sh(workspace, "echo a; echo b > /dev/stderr; echo c") == "a\nb\nc\n"


async def test_a_run_has_a_network_of_its_own_and_its_sessions_tmp(bench):
    look = "readlink /proc/self/ns/net; ls /tmp/note 2>/dev/null; touch /tmp/note"
    async with bench.open() as first, bench.open("two") as second:
        network = await sh(first, look)
        assert (await first.run("kill -9 0", 60)).exit_code == 137
        assert await sh(first, look) == f"{network}/tmp/note\n"
        other = await sh(second, look)
        assert other != network and "note" not in other
    async with bench.open() as later:
        assert "/tmp/note" in await sh(later, look)


async def test_a_read_only_checkout_still_allows_output_and_git(bench):
    put(bench.workspaces.inputs_dir("one"), {"log.txt": "attached\n"})
    async with bench.open() as workspace:
        log = f"{workspace.inputs_path}/log.txt"
        script = f"! touch new && ! rm {log} && git status --short && cp {log} $OUTPUT_DIR"
        assert (await workspace.run(script, 60, read_only=True)).exit_code == 0
        assert (bench.folder() / "output/log.txt").read_text() == "attached\n"
        assert await changed(workspace, bench.head) == {}


async def test_what_a_command_started_ends_with_it(either):
    family = Family(either)
    async with either.open() as workspace:
        await sh(workspace, family.background)
        await until(family.is_gone)


async def test_cancelling_kills_the_whole_tree(either):
    family = Family(either)
    async with either.open() as workspace:
        command = asyncio.create_task(workspace.run(family.command, 60))
        await until(family.started)
        assert not family.is_gone()
        command.cancel()
        await until(family.is_gone)


async def test_leaving_kills_the_whole_tree_and_starts_no_more(either):
    family = Family(either)
    async with either.open() as workspace:
        command = asyncio.create_task(workspace.run(family.command, 60))
        await until(family.started)
    await until(lambda: family.is_gone() and command.done())
    with pytest.raises(WorkspaceError, match="has ended"):
        await workspace.run("true", 60)


async def test_killing_the_service_kills_the_whole_tree(either):
    family, choice = Family(either), "bubblewrap" if either.sandbox.confined else "none"
    arguments = (either.data, either.repo, choice, family.command)
    root = Path(__file__).parents[3]
    service = await asyncio.create_subprocess_exec(sys.executable, "-c", SERVICE, *arguments, cwd=root)
    try:
        await until(family.started)
    finally:
        service.kill()
        await service.wait()
    await until(family.is_gone)


async def test_only_regular_files_count_as_output(bench):
    put(bench.root, {"outside/file": "private"})
    async with bench.open() as workspace:
        links = f"ln -s {bench.root}/outside folder; ln -s {bench.root}/outside/file link"
        await sh(workspace, f"cd $OUTPUT_DIR; mkdir sub; printf abc > sub/$'\\xff'; mkfifo pipe; {links}")
        assert await workspace.output_files() == [
            OutputFile("sub/\\xff", 3, hashlib.sha256(b"abc").hexdigest())
        ]
        folder = Folder(bench.folder() / "output")
        assert read_output(folder, "sub/\\xff", 3) == b"abc"
        for name in ("sub/\\xff", "link", "folder/file", "pipe", "../checkout/README.md"):
            with pytest.raises(FileError):
                read_output(folder, name, 2 if name.startswith("sub") else 100)
        await sh(workspace, "cd $OUTPUT_DIR; touch {1..300}")
        assert len(await workspace.output_files()) == MOST_FILES


async def test_a_command_never_begins_if_the_service_dies_before_its_watchdog_is_told(either, monkeypatch):
    def with_no_go_ahead(program, bounds):
        return processes.run(replace(program, stdin=b""), bounds)

    async with either.open("one") as workspace:
        await sh(workspace, "true")
        with monkeypatch.context() as dying:
            dying.setattr(launcher, "run", with_no_go_ahead)
            await workspace.run("touch began", 60)
        assert "began" not in await sh(workspace, "ls")
