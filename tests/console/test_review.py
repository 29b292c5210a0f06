"""Reviewing a change in the console: where it stands, its buttons, comments on lines, and its files."""

import re

from tests.console.browser import file_fixture, in_browser_loop, open_console
from tests.e2e.console import text_of
from tests.standins.model import Hold, call
from tests.support import commit_files, until

pytestmark = in_browser_loop

SHOP = {
    "rates.py": "FREE_FROM = 100\n\n\ndef fee():\n    return 5\n",
    "test_rates.py": (
        "import unittest\n\nfrom rates import fee\n\n\nclass Rates(unittest.TestCase):\n"
        "    def test_fee(self):\n        self.assertEqual(fee(), 5)\n"
    ),
}
CHECKS = [{"name": "tests", "run": "python3 -m unittest -v"}]
BREAK = call("bash", command="sed -i s/5/6/ rates.py")


@file_fixture
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    commit_files(folder / "shop", SHOP)
    shop = {"repo": str(folder / "shop"), "checks": CHECKS, "rework_rounds": 0, "channels": ["CGENERAL"]}
    async with open_console(folder, projects={"shop": shop}) as world:
        yield world


async def stands(world, path, words):
    """In the session's head and in the list."""

    async def badge(page, after):
        return text_of(
            re.search(rf'{after}.*?"badge [^>]*>(.*?)<', (await world.alice.get(page)).text, re.S)[1]
        )

    async def is_so():
        return await badge(path, 'id="headline"') == words

    await until(is_so, words)
    assert await badge("/", f'href="/console{path}"') == words


async def test_a_verdict_stays_while_its_files_do(world):
    alice = world.alice
    path = await alice.start(world.script(BREAK, "It is 6."))
    await stands(world, path, "Checks failed")
    await alice.say(path, world.script("Because of the test."))
    await alice.sees(path, "Because of the test.")
    await stands(world, path, "Checks failed")
    assert "Checks failed" in await alice.answer_to(path, "!status")

    fork = (await alice.say(path, "!fork")).headers["Location"].removeprefix("/console")
    await stands(world, fork, "Checks failed")
    await alice.say(fork, world.script(thinking := Hold()))
    await thinking.reached()
    await alice.say(fork, "!stop")
    await stands(world, fork, "Checks failed · stopped")
    await alice.say(fork, world.script(call("bash", command="echo >> rates.py"), thinking := Hold()))
    await thinking.reached()
    await alice.say(fork, "!stop")
    await stands(world, fork, "Not verified · stopped")
