"""One prepared environment, and a private copy of it for each thread and trial."""

import asyncio

import pytest

from core.cleanup.environments import EnvironmentTrimmer
from core.config.settings import Limits
from core.sandbox.launcher import Launcher
from core.sandbox.layout import remove_tree
from core.sandbox.unconfined import Unconfined
from core.workspace.session_lock import SessionLock
from tests.core.workspace.bench import Agent, changed, sh
from tests.support import until

SETUP = """
echo 1 >> "$CACHE_DIR/runs"
for at in node_modules ~/packages; do mkdir $at; (cd $at; seq 400 | xargs touch; echo base > 1); done
echo base > small
mkdir node_modules/.bin; printf '#!/bin/sh\\ncat "%s/README.md"' "$PWD" > node_modules/.bin/git-tool
chmod +x node_modules/.bin/git-tool
"""
LOOK = "cat node_modules/1 ~/packages/1 small; ls node_modules ~/packages | grep -c '^[0-9]'"
UNTOUCHED = "base\nbase\nbase\n800\n"
SPOIL = "echo mine | tee node_modules/1 ~/packages/1 small >/dev/null; rm node_modules/2 ~/packages/2"


@pytest.fixture(params=["overlay", "copy", "unconfined"])
async def shop(request, monkeypatch, bench):
    async def no_overlays(_):
        return False

    if request.param == "copy":
        monkeypatch.setattr(Launcher, "try_overlay", no_overlays)
    if request.param == "unconfined":
        bench.sandbox = Unconfined()
    bench.configure(setup=SETUP)
    yield bench
    await bench.workspaces.close()


def installs(bench):
    return len((bench.data / "caches/shop/runs").read_text().split())


async def in_trial(bench, workspace, command):
    tree = await workspace.snapshot()
    async with bench.workspaces.open_trial("one", "shop", workspace.base, tree) as trial:
        return await sh(trial, command)


async def test_no_write_reaches_another_thread_or_a_trial(shop):
    async with shop.open() as one, shop.open("two") as two:
        assert await asyncio.gather(sh(one, LOOK), sh(two, LOOK)) == [UNTOUCHED] * 2
        await sh(one, f"{SPOIL}; echo edited > README.md")
        assert await sh(two, f"{LOOK}; git-tool") == f"{UNTOUCHED}# Shop\n"
        for _ in range(2):
            assert await in_trial(shop, one, f"{LOOK}; git-tool; {SPOIL}") == f"{UNTOUCHED}edited\n"
    await shop.workspaces.close()

    shop.configure(setup=SETUP)
    async with shop.open() as one, shop.open("three") as three:
        assert await sh(three, LOOK) == UNTOUCHED
        assert "mine" in await Agent(one).text("read", path="node_modules/1")
        assert await sh(one, LOOK) == "mine\nmine\nmine\n798\n"
        assert await changed(one, shop.head) == {"README.md": "modified"}
    assert installs(shop) == 1


async def test_the_agent_can_remove_its_copy_and_get_a_fresh_one(shop):
    async with shop.open() as workspace:
        await sh(workspace, "rm -rf node_modules && mkdir node_modules && git mv shop store")
        assert await sh(workspace, "ls -A node_modules") == ""
        wanted = await workspace.wanted_install()
        await workspace.install(wanted)
        assert (wanted.is_own, await sh(workspace, LOOK)) == (False, UNTOUCHED)
        assert await sh(workspace, "ls store") == "rates.py\n"
    assert installs(shop) == 1


async def test_the_file_tools_and_commands_see_the_same_files(shop):
    async with shop.open() as workspace:
        await sh(workspace, f"{LOOK}; cat node_modules/new shop/new.py 2>&-; true")
        agent = Agent(workspace)
        await agent.call("read", path="node_modules/1")
        await agent.call("edit", path="node_modules/1", old="base", new="patched")
        for path in ("node_modules/new", "shop/new.py"):
            await agent.call("write", path=path, content="new\n")
        assert await sh(workspace, "cat node_modules/1 node_modules/new shop/new.py") == "patched\nnew\nnew\n"
        assert await changed(workspace, shop.head) == {"shop/new.py": "added"}


async def test_an_overlay_costs_a_thread_none_of_the_files(bench):
    bench.configure(setup=SETUP)
    async with bench.open() as workspace:
        assert await sh(workspace, LOOK) == UNTOUCHED
    assert list(bench.folder().rglob("399")) == []


async def test_a_thread_whose_environment_was_removed_gets_another(shop):
    async with shop.open() as workspace:
        await sh(workspace, "echo work > work.py")
    await shop.workspaces.close()
    remove_tree(shop.data / "environments/shop")
    async with shop.open() as workspace:
        assert await sh(workspace, f"{LOOK}; cat work.py; git-tool") == f"{UNTOUCHED}work\n# Shop\n"


async def test_trimming_spares_the_latest_environment_and_those_in_use(bench):
    async def trim(size):
        trimmer = EnvironmentTrimmer(SessionLock(bench.data), Limits(environments_size=size), ["shop"])
        return [line.split()[0] async for line in trimmer.sweep(dry_run=False)]

    bench.configure(setup=SETUP)
    async with bench.open() as oldest:
        await sh(oldest, "true")
        for session in ("two", "three"):
            bench.commit({"deps.lock": session})
            async with bench.open(session) as workspace:
                await sh(workspace, "true")
        assert (installs(bench), await trim("1GB")) == (3, [])
        assert sorted(await trim(1)) == ["download", "environment"]
        assert await sh(oldest, LOOK) == UNTOUCHED
    assert await trim(1) == ["environment"]
    async with bench.open("four") as workspace:
        assert await sh(workspace, LOOK) == UNTOUCHED
    assert not (bench.data / "caches/shop").exists()


async def test_a_folder_that_was_made_again_gets_its_packages_back(bench):
    bench.commit({"web/index.js": ""})
    bench.configure(setup="mkdir web/node_modules; cd web/node_modules; seq 400 | xargs touch")
    async with bench.open() as workspace:
        await sh(workspace, "rm -rf web && git checkout -q web")
        await workspace.install(await workspace.wanted_install())
        assert await sh(workspace, "ls web/node_modules | wc -l") == "400\n"
    await bench.workspaces.close()


async def test_the_environment_for_the_branchs_head_outlasts_a_later_one_for_an_old_commit(bench):
    bench.commit({"deps.lock": "old"})
    bench.configure(setup="cp deps.lock got")
    old = await bench.workspaces.fetch("shop")
    bench.commit({"deps.lock": "new"})
    await bench.workspaces.fetch("shop")
    warming = asyncio.create_task(bench.workspaces.environments("shop").keep_warm())
    await until((bench.data / "environments/shop/current").exists)
    warming.cancel()
    async with bench.open(base=old) as workspace:
        assert await sh(workspace, "cat got") == "old"
    trimmer = EnvironmentTrimmer(SessionLock(bench.data), Limits(environments_size=1), ["shop"])
    assert [line async for line in trimmer.sweep(dry_run=False)]
    assert [path.read_text() for path in (bench.data / "environments").rglob("got")] == ["new"]
