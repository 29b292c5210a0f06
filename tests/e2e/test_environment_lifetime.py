"""Setup and services through kills, cleanup, undo, a catch-up and the checks."""

import pytest
import pytest_asyncio

from tests.e2e.world import open_world, sleeper
from tests.standins.model import call
from tests.support import commit_files, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOKEN = "setup-token-0123456789"
SERVER, INSTALLER = sleeper(), sleeper()
# An editable install is a path in the environment's site-packages.
SETUP = f"""
if rm "$CACHE_DIR/hang" 2>&-; then echo "$TOKEN" > ~/token; {INSTALLER}; fi
python3 -m venv --without-pip .venv && echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/shop.pth"
echo "$(cat app.lock) ${{TOKEN:+private}}" > .venv/installed
"""
STORE = {
    "name": "store",
    "run": f'cd "$SERVICE_DIR"; {SERVER} & python3 -m http.server -b 127.0.0.1 8000 2>log',
    "ready": "curl -fsS localhost:8000",
}
LOOK = call(
    "bash", command="cat .venv/installed; .venv/bin/python -m shop; curl -fso /dev/null localhost:8000"
)
CHECK = ".venv/bin/python -m shop | grep -qx 2 && ! curl -fsS localhost:8000/log | grep agent"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    shop = {"setup": SETUP, "setup_secrets": ["TOKEN"], "services": [STORE]}
    projects = {
        "shop": shop,
        "checked": shop | {"checks": [{"name": "unit", "run": CHECK}]},
        "broken": {"services": [{"name": "db", "run": "echo $RANDOM; exit 1", "ready": "false"}]},
    }
    async with open_world(tmp_path_factory.mktemp("lifetime"), projects=projects, started=False) as world:
        commit_files(world.repository, {"app.lock": "one", "src/shop.py": "print(1)\n"})
        world.service.variables["TOKEN"] = TOKEN
        await world.start()
        yield world


def edit(old, new):
    return call("edit", path="src/shop.py", old=old, new=new)


async def test_a_kill_in_setup_or_beside_a_service_leaves_nothing_running_and_loses_nothing(world):
    (cache := world.service.data / "caches/shop").mkdir(parents=True, exist_ok=True)
    await until(lambda: list(world.service.data.glob("environments/shop/*/environment.json")))
    (cache / "hang").touch()
    commit_files(world.repository, {"more.lock": ""})
    command = sleeper()
    steps = (edit("1", "2"), LOOK, call("bash", command=command), LOOK, "Done.")
    root = await world.ask(*steps, options="project=shop")
    # The install begins by itself, and a kill would cut the edit off too.
    await until(lambda: world.results(root) if world.requests(root) else None, "the edit")
    for running in (INSTALLER, command):
        await until(running.is_running)
        await world.service.kill()
        await until(lambda: not any(each.is_running() for each in (INSTALLER, SERVER, command)))
        await world.start()
    await world.finished(root)
    assert world.results(root)[-1] == "one private\n2\n[Exit code 0.]"
    assert not SERVER.is_running()
    assert list(world.service.data.glob("environments/shop/stage-*")) == []


async def test_commands_still_work_after_undo_cleanup_and_a_catch_up(world):
    async def look(*before):
        await world.finished(reply := await world.reply(root, *before, LOOK, "Looked."))
        return world.results(reply)[-1].removesuffix("\n[Exit code 0.]")

    await world.finished(root := await world.ask(LOOK, edit("1", "3"), "Done.", options="project=shop"))
    await world.slack.say("!undo", thread=root)
    await until(lambda: len(world.events(root, "run_ended")) == 2)
    assert await look() == "one private\n1"
    assert await look(edit("1", "4")) == "one private\n4"

    await world.settle()
    world.query("update sessions set active_at = active_at - 8 * 86400 where id = ?", world.session_id(root))
    await world.service.run("cleanup")
    assert not world.checkout(root).exists()
    assert await look() == "one private\n4"

    commit_files(world.repository, {"app.lock": "two"})
    assert await look(call("catch_up")) == "two private\n4"


async def test_checks_get_their_own_install_and_services(world):
    visit = call(
        "bash", command="curl -s localhost:8000/agent >/dev/null; curl -s localhost:8000/log; rm -r .venv"
    )
    root = await world.ask(edit("1", "2"), visit, "Done.", options="project=checked")
    await world.slack.wait_for(root, "Checks passed")
    assert "GET /agent" in world.results(root)[-1]


async def test_a_broken_service_is_told_to_the_thread_once_a_run(world):
    steps = (call("bash", command="true"), call("question", text="Go on?", options=["Yes", "No"]))
    root = await world.ask(*steps, call("bash", command="echo"), "Done.", options="project=broken")
    await world.slack.click(await world.slack.wait_for(root, "Go on?", button="Yes"), "Yes")
    await world.finished(root)
    assert sum("The service db failed" in result for result in world.results(root)) == 2
    assert [each["passing"] for each in world.events(root, "noticed")].count(False) == 1
