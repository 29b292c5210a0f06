"""Making, editing and following a schedule in the console."""

import re

from playwright.async_api import expect

from tests.console.browser import (
    assert_accessible,
    file_fixture,
    in_browser_loop,
    open_console,
    press,
    screenshots,
    shows,
    sign_in,
)
from tests.e2e.console import link_for
from tests.e2e.test_schedules import NEVER, fire, outcomes
from tests.standins.model import call
from tests.support import until

pytestmark = in_browser_loop

MARKUP = "List <b>outdated</b> dependencies </textarea>"


@file_fixture
async def world(tmp_path_factory):
    shop = {
        "checks": [{"name": "rates", "run": "grep -q 100 rates.py"}],
        "rework_rounds": 0,
        "rules": [{"tool": "bash", "prefix": "echo", "action": "ask"}],
    }
    async with open_console(tmp_path_factory.mktemp("schedules"), projects={"shop": shop}) as world:
        yield world


async def open_as_alice(world, new_page, **options):
    page = await new_page(world.service.url, **options)
    await sign_in(page, await link_for(world, "UALICE"))
    await page.goto("/console/schedules")
    return page


def field(page, label):
    return page.get_by_role("textbox", name=label)


async def test_a_time_is_typed_in_words_and_shown_before_it_is_saved(world, new_page):
    page = await open_as_alice(world, new_page, timezone_id="Europe/Berlin")
    when, zone, times = field(page, "When"), field(page, "Time zone"), page.locator("#times li")
    await expect(zone).to_have_value("Europe/Berlin")
    await field(page, "Request").fill(MARKUP)
    await when.fill("every weekday at 9")
    await expect(times).to_have_text([re.compile(r"(Mon|Tue|Wed|Thu|Fri) .*, 09:00$")] * 3)
    await zone.fill("PST")
    await expect(times).to_have_text([re.compile(r", 09:00 .*, 1[78]:00 for you$")] * 3)

    await zone.fill("IST")
    await when.press("Enter")
    await expect(page.get_by_role("alert").first).to_have_text("Not saved yet: choose when it is to run.")
    await expect(field(page, "Request")).to_have_value(MARKUP)
    await assert_accessible(page)
    await screenshots(page, "schedule-choice")
    await page.get_by_role("button", name="Asia/Kolkata").press("Enter")
    await expect(zone).to_have_value("Asia/Kolkata")
    await field(page, "Slack channel").fill("General")
    await page.get_by_role("button", name="Add schedule").dblclick()

    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await shows(page, "At 09:00 on Monday through Friday (Asia/Kolkata)")
    await expect(field(page, "Slack channel")).to_have_value("#general")
    [(number,)] = world.query("select id from schedules")
    assert (await world.bob.post(f"/schedules/{number}/edit", text="Mine.")).status == 400
    assert (await world.bob.post(f"/schedules/{number}", do="run")).status == 400
    await world.bob.post(f"/schedules/{number}", do="pause")
    await page.reload()
    await shows(page, "Paused: by Bob")
    await press(page, "Resume")
    await shows(page, "Next: ")
    page.once("dialog", lambda dialog: dialog.accept())
    await press(page, "Delete")
    await shows(page, "No schedules")


async def test_without_scripts_a_form_previews_offers_choices_and_survives_another_edit(world, new_page):
    page = await open_as_alice(world, new_page, java_script_enabled=False)
    await field(page, "Request").fill("branch=mian Count the leap days.")
    await field(page, "When").fill("every 29 feb at 5")
    await field(page, "Time zone").fill("UTC+2")
    await press(page, "Show next times")
    await press(page, "At 17:00 on February 29 (UTC+2)")
    await expect(page.locator("#times li")).to_have_text(
        [re.compile("29 Feb .*, 17:00 .*, 15:00 for you")] * 3
    )
    await press(page, "Add schedule")
    await shows(page, "A schedule's request takes no options")
    await field(page, "Request").fill("Count the leap days.")
    await press(page, "Add schedule")
    await shows(page, "It hasn't run yet")

    number = page.url.partition("#")[0].rpartition("/")[2]
    await world.cron(f"edit {number} Count them twice.", "CGENERAL")
    await field(page, "Request").fill("Count the leap years.")
    await press(page, "Save")
    await shows(page, "was changed or deleted in the meantime")
    await shows(page, "Count them twice.")
    await expect(field(page, "Request")).to_have_value("Count the leap years.")
    await press(page, "Save")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Count the leap years.")
    await shows(page, "At 17:00 on February 29 (UTC+2)")


async def test_the_history_says_what_really_came_of_each_firing_with_a_link(world, page):
    breaking = world.script(call("edit", path="rates.py", old="100", new="80"), "All good.")
    added = await world.cron(f'add "{NEVER}" allow=publish {breaking}', "CGENERAL")
    number = int(added.split()[1])
    await fire(world, number, "done")
    world.query("insert into firings (schedule_id, due_at, outcome) values (?, 1e9, 'overlapped')", number)
    await page.goto("/console/schedules")
    await shows(page, "Last: Checks failed")
    await screenshots(page, "schedules")

    await page.goto(f"/console/schedules/{number}")
    await shows(page, "It may use publish without asking. A new request ends that.")
    await field(page, "Request").fill("Publish the rates.")
    await page.get_by_label("I approve that again").check()
    await press(page, "Save")
    await shows(page, "Alice changed its request.")
    await shows(page, "May use without asking: publish")
    await field(page, "Request").fill(world.script(call("bash", command="echo hi"), "Said."))
    await press(page, "Save")
    await shows(page, "Alice changed its request and grants.")
    await press(page, "Run now")
    await until(lambda: outcomes(world, number)[-1] == "started")
    await world.slack.wait_for_message("CGENERAL", "waiting for a person")
    await page.reload()
    firings = page.locator(".firings").first.get_by_role("listitem")
    await expect(firings).to_contain_text(
        [
            re.compile(r"Waiting for approval\s+Run by hand"),
            "Checks failed",
            "The run before was still at work",
        ]
    )
    await screenshots(page, "schedule")
    await firings.nth(1).get_by_role("link", name="See the run").click()
    await shows(page, "All good.")

    # The history says what the session's own page does.
    root = await world.slack.wait_for_message("CGENERAL", "Checks failed")
    mending = call("edit", path="rates.py", old="80", new="100  # again")
    await world.finished(await world.reply(root, mending, "Mended."))
    assert "Checks passed. When this run ended: Checks failed." in await world.cron(f"history {number}")
