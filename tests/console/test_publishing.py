"""A link's life in the console: with no address, with one, and after the address has changed."""

import re

from playwright.async_api import expect

from tests.console.browser import file_fixture, in_browser_loop, open_console, press, screenshots, shows
from tests.e2e.api import Client, with_clients
from tests.e2e.publishing import fetch, links
from tests.standins.model import call
from tests.support import until

pytestmark = in_browser_loop

FRONT = """<a href="next.html" target="_blank">Next</a> <p onclick="window.open('next.html')">Open</p>"""
NEXT = "<body><script>fetch('rates.txt').then(async (got) => document.body.append(await got.text()))</script>"
SITE = [
    call("write", path=f"site/{name}", content=content)
    for name, content in {"index.html": FRONT, "next.html": NEXT, "rates.txt": "Free from 80"}.items()
]


@file_fixture
async def world(tmp_path_factory):
    projects = {"shop": {"rules": [{"tool": "publish", "action": "allow"}]}}
    clients = with_clients(ci={"projects": ["shop"]})
    async with open_console(tmp_path_factory.mktemp("publishing"), projects=projects, **clients) as world:
        yield world


async def restart(world, public_url):
    await world.service.stop()
    server = world.service.config["server"]
    server.pop("public_url", None)
    server |= {"public_url": public_url} if public_url else {}
    await world.start()


async def test_links_follow_the_address_and_a_sites_new_tab_stays_sandboxed(world, page):
    root = await world.ask(*SITE, call("publish", path="site"), "Published.")
    card, session = await world.slack.wait_for(root, button="Revoke"), world.session_id(root)
    await world.finished(root)
    old, activity = links(card)[0], world.query("select active_at from sessions where id = ?", session)

    await restart(world, world.service.url.replace("127.0.0.1", "localhost"))
    new = old.replace("127.0.0.1", "localhost")
    await until(lambda: links(card)[0] == new, "the card to have the new address")
    listed = await Client(world, "ci").get(f"/v1/artifacts?session_id={session}")
    assert [each["link"] for each in listed["items"] if each["link"]] == [new]
    assert world.query("select active_at from sessions where id = ?", session) == activity

    await page.goto(f"/console/sessions/{session}/artifacts")
    await page.get_by_role("link", name="Open link").click()
    await page.wait_for_url(new)
    for name in ("Next", "Open"):
        async with page.context.expect_page() as opening:
            await page.get_by_text(name).click()
        tab = await opening.value
        await expect(tab.locator("body")).to_have_text("Free from 80")
        reach = "() => { try { return document.cookie } catch (error) { return [origin, error.name] } }"
        assert await tab.evaluate(reach) == ["null", "SecurityError"]
        await tab.close()

    proposing = call("pull_request", title="Add the site", body=f"See [the site]({old}next.html).")
    await world.reply(root, proposing)
    assert f"({new}next.html)" in (await world.card(root, "Add the site")).content


async def test_revoke_ends_every_link_that_an_earlier_release_gave_the_same_file(world, page):
    both = call("publish", path="rates.py"), call("publish", path="notes.txt")
    path = await world.alice.start(world.script(*both, call("publish", path="AGENTS.md"), "Published."))
    await world.alice.sees(path, "For Alice")
    session = path.rpartition("/")[2]
    rates, twin, other = world.query(
        "select id, sha256, link from artifacts where session_id = ? order by created_at",
        session,
    )
    as_released = (
        "update artifacts set name = 'rates.py', path = 'rates.py', sha256 = ?, origin = ? where id = ?"
    )
    for number, row in enumerate((rates, twin)):
        world.query(as_released, rates[1], f"publish/call_{number}", row[0])

    await page.goto(f"/console/artifacts/{twin[0]}")
    await press(page, "Revoke")
    await expect(page.get_by_text("Revoked by Alice")).to_have_count(2)
    assert [(await fetch(row[2])).status for row in (rates, twin, other)] == [410, 410, 200]


async def test_a_file_that_becomes_a_copy_of_another_takes_its_link_and_ends_only_its_own(world):
    steps = [
        call("bash", command="echo new > $OUTPUT_DIR/notes.txt"),
        *(call("publish", path=each) for each in ("notes.txt", "$OUTPUT_DIR/notes.txt", "rates.py")),
        call("write", path="notes.txt", content="new\n"),
        call("publish", path="notes.txt"),
    ]
    root = await world.ask(call("read", path="notes.txt"), *steps, "Published.")
    await world.finished(root)

    given = re.findall(r"The link is (\S+)", " ".join(world.results(root)))
    assert given[1] == given[3]
    assert [(await fetch(each)).status for each in given[:3]] == [410, 200, 200]


async def test_with_no_address_the_reason_comes_before_any_approval_and_old_links_can_be_revoked(world, page):
    path = await world.alice.start(world.script(call("publish", path="rates.py"), "Published."))
    await world.alice.sees(path, "For Alice")
    session = path.rpartition("/")[2]
    [(link,)] = world.query("select link from artifacts where session_id = ?", session)
    world.service.config["projects"]["shop"]["rules"] = []
    await restart(world, None)

    await page.goto(f"/console{path}")
    await page.get_by_label("Message").fill("!publish notes.txt")
    await press(page, "Send")
    await shows(page, "Nothing was published: there can be no link, because server.public_url isn't set")
    assert world.query("select 1 from waits where session_id = ?", session) == []

    await page.goto(f"/console{path}/artifacts")
    await shows(page, "can't be published here, because server.public_url")
    await screenshots(page, "no-links")
    assert (await fetch(link)).status == 200
    await press(page, "Revoke")
    await shows(page, "Revoked by Alice")
    assert (await fetch(link)).status == 410
