"""A git, a bubblewrap or a pooler that would fail in the middle of a run is refused at the start."""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest

from tests.e2e.ports import free_port
from tests.e2e.world import COUNT, open_world
from tests.postgres import PASSWORD, USER
from tests.support import server_program, until

# What the real ones print.
OLD_PROGRAMS = {
    "git": ("echo git version 2.34.1", "Git 2.34 is too old. Install git 2.38 or newer."),
    "bwrap": ("echo bwrap: Unknown option --ro-bind-try >&2; exit 1", "This bubblewrap is too old."),
}
POOLER = """
[databases]
postgres = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = users.txt
pool_mode = {mode}
default_pool_size = 40
"""


@pytest.mark.parametrize("name", OLD_PROGRAMS)
async def test_an_old_program_is_refused(tmp_path, name):
    script, refusal = OLD_PROGRAMS[name]
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "bin" / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    async with open_world(tmp_path, started=False, variables=variables) as world:
        code, _, errors = await world.service.run("serve")

    assert (code, refusal in errors) == (1, True), errors


@asynccontextmanager
async def running_pooler(postgres, mode):
    """Yields the service's [database] table."""
    folder, port = postgres.folder, free_port()
    (folder / "users.txt").write_text(f'"smith" "{PASSWORD}"\n')
    (folder / "pooler.ini").write_text(POOLER.format(server=postgres.port, port=port, mode=mode))
    log = folder / f"{mode}.log"
    program = shutil.which("pgbouncer", path="/usr/sbin") or server_program("pgbouncer")
    with (
        log.open("w") as errors,
        subprocess.Popen([program, "pooler.ini"], cwd=folder, user=USER, stderr=errors) as pooler,
    ):
        try:
            await until(lambda: "process up" in log.read_text(), "PgBouncer to start")
            settings = postgres.settings()
            yield settings | {"url": settings["url"].replace(f":{postgres.port}/", f":{port}/")}
        finally:
            pooler.kill()


async def test_pgbouncer_works_in_session_mode_and_is_refused_in_transaction_mode(tmp_path):
    async with open_world(tmp_path, started=False, postgres=True) as world:
        async with running_pooler(world.postgres, "transaction") as world.service.config["database"]:
            code, _, errors = await world.service.run("serve")
            assert (code, "is a pooler in transaction or statement mode" in errors) == (1, True), errors
        assert world.query("select to_regclass('sessions')") == [(None,)]

        async with running_pooler(world.postgres, "session") as world.service.config["database"]:
            await world.start()
            await world.finished(root := await world.ask(COUNT, "Counted."))
            assert (world.executions(root), await world.service.stop()) == (1, 0)
            assert "can't be reached" not in world.service.log
