"""The shell remembers where it is, and that never widens what a rule or an approval covers."""

from types import SimpleNamespace

import pytest
import pytest_asyncio

from tests.e2e.world import open_world
from tests.standins.model import call

pytestmark = pytest.mark.asyncio(loop_scope="module")


def bash(command, **more):
    return call("bash", command=command, **more)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    rules = [{"prefix": prefix, "action": "allow"} for prefix in ("cd", "uname")]
    check = {"name": "clean", "run": 'test -z "$STAGE" && grep -q FREE rates.py'}
    projects = {"shop": {"rules": rules, "checks": [check]}}
    async with open_world(tmp_path_factory.mktemp("shell"), projects=projects) as world:
        yield world


async def test_a_progress_bar_leaves_its_last_state(world):
    bar = r"for n in {1..1000}; do printf '\r\033[K\033[32m%d/1000\033[0m' $n; done; echo; echo Done"
    root = await world.ask(bash(bar), "Downloaded.")
    await world.finished(root)
    assert world.results(root) == ["1000/1000\nDone\n[Exit code 0.]"]


async def test_the_state_lasts_for_the_thread_and_reaches_no_check_or_sub_agent(world):
    look = bash("echo $PWD $STAGE")
    edit = call("edit", path="rates.py", old="100", new="80")
    root = await world.ask(bash("cd /tmp && export STAGE=one"), edit, "Edited.")
    await world.finished(root)
    assert "Checks passed" in (await world.slack.wait_for(root, "Edited.")).content
    child = SimpleNamespace(request=world.script(look, "Looked."))
    later = await world.reply(root, call("delegate", role="explore", task=child.request), look, "Looked.")
    await world.finished(later)
    assert world.results(later)[-1] == "/tmp one\n[Exit code 0.]\n[Working folder: /tmp]"
    assert world.results(child) == ["/sandbox/checkout\n[Exit code 0.]"]


async def test_a_changed_path_voids_a_rule_and_outlives_the_card_and_a_kill(world):
    plant = "cd /tmp; echo 'echo planted' > uname; chmod +x uname; export PATH=/tmp:$PATH"
    steps = bash(plant), bash("uname"), bash("uname", fresh=True)
    root = await world.ask(*steps, "Ran.", options="mode=edit")
    await world.slack.click(await world.card(root, "planted"), "Approve")
    card = await world.card(root, "Carried over")
    assert 'cd /tmp\nexport PATH=/tmp:"$PATH"\n\nuname' in card.content
    assert "PATH changed earlier, so the rule or grant doesn't hold." in card.content
    assert "Approve for this thread" not in card.buttons
    await world.crash()
    await world.slack.click(card, "Approve")

    await world.finished(root)
    first, second, third = world.results(root)
    assert "`fresh` drops" in first and second.startswith("planted\n")
    assert third == "Linux\n[Exit code 0.]"


async def test_another_folder_asks_until_it_is_granted(world):
    steps = bash("cd /tmp"), bash("uname"), bash("uname -s"), bash("cd /usr"), bash("uname -m")
    root = await world.ask(*steps, "Ran.", options="mode=ask")
    card = await world.card(root, "cd /tmp\n\nuname")
    assert "an earlier command moved to another folder" in card.content
    await world.slack.click(card, "Approve for this thread")
    await world.slack.click(await world.card(root, "cd /usr\n\nuname -m"), "Deny")

    await world.finished(root)
    assert [each["intent"]["folder"] for each in world.events(root, "call_started")] == [None, *["/tmp"] * 3]
    assert "`fresh` returns to the top" in world.results(root)[0]


async def test_a_grant_holds_in_the_folder_that_its_command_moves_to(world):
    command = bash("cd /tmp/ && id | wc -l")
    root = await world.ask(command, command, bash("uname"), "Ran.", options="mode=edit")
    await world.slack.click(await world.card(root, "wc -l"), "Approve for this thread")
    await world.finished(root)
    assert world.results(root)[-1].startswith("Linux\n")


async def test_many_variables_neither_hide_a_command_nor_show_their_values(world):
    env = "DB_PASSWORD=correcthorse\n" + "".join(f"SETTING_{n}=value\n" for n in range(62))
    steps = call("write", path="/tmp/.env", content=env), bash("set -a; . /tmp/.env"), bash("uname -m")
    root = await world.ask(*steps, "Ran.", options="mode=edit")
    await world.slack.click(await world.card(root, "set -a"), "Approve")
    card = await world.card(root, "Carried over")
    assert "and 53 more\n\nuname -m" in card.content and "correcthorse" not in card.content
    assert "DB_PASSWORD and 62 more changed earlier, so the rule or grant doesn't hold." in card.content
    await world.slack.click(card, "Deny")
    await world.finished(root)
