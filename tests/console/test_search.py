"""Search and Insights, in a browser."""

import os
import re
import sys
import time
from pathlib import Path

from playwright.async_api import expect

from core.sessions import log
from core.sessions.events import Noticed
from storage.database import Database
from tests.console.browser import file_fixture, in_browser_loop, screenshots, shows
from tests.e2e.console import link_for, visitor_with
from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import QUICK_PYTEST, commit_files

pytestmark = in_browser_loop

MARKUP = "<img src=x onerror=alert(1)>"
BROKEN_BASE = {
    "rates.py": "FEE = 5\n",
    "test_rates.py": "import rates\ndef test_fee(): assert rates.FEE\ndef test_old(): assert 0\n",
}


@file_fixture
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    commit_files(folder / "old", BROKEN_BASE)
    checks = [{"name": "tests", "run": "pytest -q --junitxml=report.xml", "junit": "report.xml"}]
    old = {"repo": str(folder / "old"), "env": QUICK_PYTEST, "checks": checks, "mode": "auto"}
    async with open_world(folder, projects={"shop": {}, "old": old}, started=False) as world:
        world.service.config["models"]["default"]["price"] = {"input": 100, "output": 100}
        world.service.variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        await world.start()
        world.alice, world.bob = [await visitor_with(await link_for(world, it)) for it in ("UALICE", "UBOB")]
        yield world


async def search(page, typed):
    await page.get_by_role("searchbox").fill(typed)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")
    return page.locator(".sessions li")


async def test_a_hit_shows_its_words_and_leads_to_its_place(world, page):
    answer = (
        f"{'The fee is read once, at the start. ' * 6}Then {MARKUP} reaches round_half_up in the Café's cart."
    )
    path = await world.alice.start(f"Why is the fee rounded? {world.script(answer)}")
    await world.alice.sees(path, "reaches round_half_up")
    helper = call("delegate", role="explore", task=world.script("The walrus module has none."))
    await world.alice.say(path, f"東京の設定ファイルも見て {world.script(helper, 'It has no fee.')}")
    await world.alice.sees(path, "It has no fee.")
    await world.bob.sees(await world.bob.start(f"Private café {world.script('round_half_up')}"), ">Done")
    await world.settle()
    database = Database(
        world.postgres.url() if world.postgres else f"sqlite:///{world.service.data}/threadsmith.db"
    )
    session_id, filler = path.rpartition("/")[2], Noticed(text="Later on.")
    await database.write(lambda tx: [log.append(tx, session_id, None, filler) for _ in range(250)])
    await database.close()

    rows = await search(page, "cafe round_half")
    await expect(rows.locator("mark")).to_have_text(["round_half", "Café"])
    await expect(rows.locator(".snippet")).to_contain_text(f"Then {MARKUP} reaches")
    await rows.get_by_role("link").press("Enter")
    await expect(page.locator(":target")).to_contain_text("reaches round_half_up")
    await expect(page.locator(":target")).to_be_in_viewport()
    await screenshots(page, "hit")

    await page.go_back()
    await (await search(page, "設定")).get_by_role("link").click()
    await expect(page.locator(":target")).to_contain_text("東京の設定ファイルも見て")
    await expect(page.locator(":target")).to_be_in_viewport()

    await page.go_back()
    await expect((rows := await search(page, "walrus")).locator(".snippet")).to_contain_text(
        "Sub-agent · Answer"
    )
    await rows.get_by_role("link").click()
    await expect(page.locator(":target")).to_contain_text("The walrus module")

    await page.go_back()
    await search(page, "rounded cafe walrus -unsaid")
    await shows(page, "Leaving out sessions that have unsaid")
    await screenshots(page, "search")
    await search(page, "?!")
    await shows(page, "Search goes by letters and digits")


async def test_totals_name_calls_with_no_price_and_a_failing_base_is_no_miss(world, page):
    def answer_after_a_call_with_no_price(_request):
        columns = "session_id, project, actor, input_tokens, cached_tokens, output_tokens"
        copy = (
            f"insert into usage ({columns}, at) select {columns}, ? from usage where project = 'old' limit 1"
        )
        world.query(copy, time.time())
        return "That failure was there before."

    edit = call("edit", path="rates.py", old="5", new="6")
    path = await world.alice.start(world.script(edit, "Raised.", answer_after_a_call_with_no_price), "old")
    await page.goto(f"/console{path}")
    await shows(page, "That failure was there before.")
    await expect(page.locator("#items")).to_contain_text(re.compile(r"\$[\d.]+ and 1 call with no price"))
    await expect(page.locator("aside")).to_contain_text(
        re.compile(r"\$[\d.]+, and 1 call with no known price")
    )
    assert "1 call had no price" in await world.alice.answer_to(path, "!cost")
    assert "and 1 call with no price" in await world.alice.answer_to(path, "!status")

    await page.goto("/console/insights?project=old")
    await expect(page.locator(".totals dd")).to_have_text(["1", "100%", "0", re.compile(r"^\$")])
    await shows(page, "Cost, at least")
    await shows(page, "The cost leaves out 1 model call with no known price, of 4.")
    await screenshots(page, "insights")
