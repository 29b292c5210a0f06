"""History that the origin has dropped leaves the mirror, once no session needs it."""

import zipfile
from contextlib import nullcontext

import pytest

from core.git.commits import Graph
from tests.e2e.world import open_world
from tests.minio import KEYS, running_minio
from tests.standins.model import call
from tests.support import commit_files, git

DROPPED = "Removed history that the origin of shop has dropped\n"


def sh(command):
    return call("bash", command=command)


def purge(origin, back_to):
    git(origin, "reset", "--hard", back_to)
    git(origin, "reflog", "expire", "--expire=now", "--all")
    git(origin, "gc", "--prune=now")


async def told(world, command, root=None):
    message = await world.ask(sh(command), "Done.", thread=root)
    await world.finished(message)
    return message, world.results(message)[-1]


async def cleanup(node):
    code, said, errors = await node.run("cleanup")
    assert (code, errors) == (0, "")
    return said


async def held(node, ids):
    return await Graph(node.data / "mirrors/shop.git").present(ids)


@pytest.mark.parametrize("postgres", [False, True], ids=["sqlite", "postgres"])
async def test_a_purged_commit_stays_for_its_thread_and_then_goes(tmp_path, postgres):
    async with (
        running_minio(tmp_path / "minio") if postgres else nullcontext() as minio,
        open_world(
            tmp_path, postgres=postgres, variables=KEYS, artifacts=minio.settings if minio else {}
        ) as world,
    ):
        origin, service = world.repository, world.service
        clean = git(origin, "rev-parse", "HEAD")
        commit_files(origin, {"leak.txt": "purge me\n"})
        purged = git(origin, "rev-parse", "HEAD", "HEAD:leak.txt").split()
        old, _ = await told(world, "echo note > stashed; git stash -u")
        purge(origin, clean)
        commit_files(origin, {"later.txt": "later\n"})
        # To mention it is not to need it.
        new, _ = await told(world, f"echo {purged[0]} > mine")

        assert DROPPED not in await cleanup(service)
        _, said = await told(
            world, "git show HEAD:leak.txt && git fsck && git stash pop -q && rm stashed", old
        )
        assert said.startswith("purge me\n") and said.endswith("[Exit code 0.]")

        await world.settle()
        world.query("update sessions set active_at = 1 where id = ?", world.session_id(old))
        said = await cleanup(service)
        assert DROPPED in said and (f"{DROPPED[:-1]}, from the bucket" in said) is postgres
        assert await held(service, purged) == set()
        _, said = await told(world, f"git fetch origin {purged[0]}; git show {purged[1]} || git fsck && ls")
        assert "purge me" not in said and "later.txt" in said
        assert (await told(world, "git fsck && cat mine", new))[1].endswith(f"{purged[0]}\n[Exit code 0.]")

        assert (await service.run("backup", str(tmp_path / "smith.zip")))[0] == 0
        with zipfile.ZipFile(tmp_path / "smith.zip") as zipped:
            zipped.extractall(tmp_path / "unpacked")
        assert await Graph(tmp_path / "unpacked/mirrors/shop.git").present([clean, *purged]) == {clean}
        if postgres:
            await another_node_has_only_what_is_needed(world, new, purged)


async def another_node_has_only_what_is_needed(world, root, purged):
    """The origin loses its base too, so that comes from the chain that was written anew."""
    assert world.query("select 1 from deposits where name = ? and expires_at is null", purged[0]) == []
    await world.service.stop()
    purge(world.repository, "HEAD~")
    await (other := world.add_node()).start()

    assert "later\n" in (await told(world, "git log --oneline && cat later.txt", root))[1]
    assert await held(other, purged) == set()
