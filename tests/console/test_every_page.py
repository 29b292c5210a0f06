"""Visits every page of the route table: axe-core in both themes, a phone's width, and the Tab key.

A new GET route is visited without being named here. If it is no page, it belongs in NO_PAGES.
"""

import base64
import re

import pytest
from aiohttp import web
from playwright.async_api import expect

from bot.console.routes import console_routes
from tests.console.browser import (
    PHONE,
    accessibility_faults,
    file_fixture,
    in_browser_loop,
    open_console,
    screenshots,
)
from tests.documents import picture
from tests.e2e.console import link_for
from tests.standins.model import call, calls

pytestmark = in_browser_loop

SESSION = "/console/sessions/{session}"
NO_PAGES = {
    "/",
    "/console",
    "/console/static/{edition}/{name}",
    "/console/schedules/preview",
    "/console/schedules/{schedule}/preview",
    "/console/suggestions",
    "/console/waiting",
    "/console/oidc/start",
    "/console/oidc/callback",
    "/console/artifacts/{artifact}/file",
    f"{SESSION}/changes/image",
    f"{SESSION}/patch",
    f"{SESSION}/live",
    f"{SESSION}/review",
    f"{SESSION}/stream",
    f"{SESSION}/suggestions",
}
"""Redirects, downloads, what only a script asks for, and what needs an OpenID provider."""
QUERIES = {
    f"{SESSION}/changes/part": "number=0",
}
"""What a route needs after `?` to show a page."""
OTHER_STATES = {
    "search": "/console/?q=shipping",
    "file": "/console/sessions/{session}/files?path=rates.py",
    "nothing-found": "/console/?q=zeppelin",
    "picture": "/console/artifacts/{picture}",
    "question": "/console/sessions/{asking}",
    "no-changes": "/console/sessions/{asking}/changes",
    "not-found": "/console/sessions/ses_0",
    "signed-out": "/console/",
}
WIDE = {"sessions-session-changes"}
"""They show more on a wide screen, so axe-core looks at that too."""
STATUSES = {"not-found": 404, "signed-out": 401}

LONG = "shipping_" + "calculation" * 12
ANSWER = f"""Shipping is free from **80**, in `{LONG}.py`. See https://example.com/{LONG}.

| Zone | Carrier | Limit | Surcharge | Insurance | Tracking | Cutoff | Warehouse | Currency |
|---|---|--:|--:|---|---|---|---|---|
| Mainland | Postal | 80 | 4.90 | Included | Included | 16:00 | Rotterdam | EUR |

> Islands are unchanged.

```python
FREE_FROM = 80  # {LONG}
```
"""
WORK = f"""
sed -i s/100/80/ rates.py; git mv notes.txt docs.txt; seq 3000
printf 'def fee(total):\\n    return 0 if total >= 80 else "{LONG}"  # Euros\\n' > {LONG}.py
printf {base64.b64encode(picture()).decode()} | base64 -d | tee chart.png > $OUTPUT_DIR/chart.png
"""
PLAN = [{"text": "Lower the limit", "status": "done"}, {"text": "Tell the shop", "status": "in_progress"}]
SHOP = {
    "checks": [
        {"name": "rates", "run": "grep FREE_FROM rates.py"},
        {"name": "old", "run": f"echo {LONG} is broken; exit 1"},
    ],
    "rules": [{"tool": "bash", "prefix": "echo", "action": "ask"}, {"tool": "publish", "action": "allow"}],
}

EVERY_IMPACT = ("minor", "moderate", "serious", "critical")
UNFOLD = "document.querySelectorAll('details').forEach((each) => each.open = true)"
STICKING_OUT = """() => {
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth <= width) return [];
  const out = [...document.querySelectorAll("*")].filter((at) => at.getBoundingClientRect().right > width);
  return [`It scrolls sideways: ${out.slice(0, 3).map((each) => each.cloneNode().outerHTML)}`];
}"""
WATCH_FOCUS = """() => {
  const kinds = "a[href], button, input, select, textarea, summary, [role=button], [tabindex='0']";
  const isOneOfGroup = (each) => each.type === "radio" || each.closest("[role=listbox], [role=grid]");
  window.unreached = new Set([...document.querySelectorAll(kinds)].filter(
    (each) => each.checkVisibility({ visibilityProperty: true }) && !each.disabled && !isOneOfGroup(each)));
  window.unseen = [];
  addEventListener("keyup", () => {
    const control = document.activeElement;
    if (!unreached.delete(control)) return;
    const isRinged = (each) => each && getComputedStyle(each).outlineStyle !== "none";
    const isOnTop = [...control.getClientRects()].some((box) => [0.1, 0.5, 0.9].some((down) =>
      control.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height * down))));
    if (![control, control.closest(".composer")].some(isRinged)) unseen.push(["shows no focus", control]);
    else if (!isOnTop) unseen.push(["is covered when it has the focus", control]);
  });
  return unreached.size;
}"""
FOCUS_FAULTS = """[...unseen, ...[...unreached].map((each) => ["isn't reached by Tab", each])]
  .map(([fault, control]) => `${control.outerHTML.slice(0, 200)} ${fault}`)"""


@file_fixture
async def world(tmp_path_factory):
    """`ids` fills the routes' placeholders."""
    async with open_console(tmp_path_factory.mktemp("pages"), projects={"shop": SHOP}) as world:
        steps = calls(call("todo", items=PLAN), call("bash", command=WORK), call("publish", path="rates.py"))
        root = await world.ask(steps, ANSWER, options=f"Make shipping free from 80 euros in {LONG}")
        await world.finished(root)
        await world.reply(root, call("bash", command=f"echo {LONG}\n" * 60))
        await world.card(root)
        question = call("question", text="Which zones?", options=["Mainland", LONG[:70]], multiple=True)
        asking = await world.alice.start(world.script(question))
        await world.alice.sees(asking, 'type="checkbox"')
        await world.cron(f'add "0 9 * * 1" {world.script("All quiet.")} Look at {LONG}')
        await world.slack.wait_for_ephemeral("UALICE", "will post here")
        await world.slack.slash("cron run 1")
        await world.slack.wait_for_message(text="All quiet.")
        session = world.session_id(root)

        def last(sql):
            return world.query(sql, session)[-1][0]

        world.ids = {
            "session": session,
            "asking": asking.rpartition("/")[2],
            "wait": last("select id from waits where session_id = ?"),
            "artifact": last("select id from artifacts where session_id = ? and name = 'rates.py'"),
            "picture": last("select id from artifacts where session_id = ? and name = 'chart.png'"),
            "seq": last("select min(seq) from events where session_id = ? and kind = 'call_finished'"),
            "run": last("select id from runs where session_id = ? and ended_at is not null"),
            "log": world.events(root, "checks_finished")[0]["report"]["checks"][0]["log_id"],
            "schedule": 1,
            "key": (await link_for(world, "UBOB")).rpartition("/")[2],
        }
        yield world


def pages():
    """By name, each address with its placeholders."""
    application = web.Application()
    application.add_routes(console_routes(services=None))
    routes = {each.resource.canonical for each in application.router.routes() if each.method == "GET"}
    return {
        "-".join(re.findall(r"\w+", route)[1:]) or "first": f"{route}?{QUERIES.get(route, '')}"
        for route in sorted(routes - NO_PAGES)
    } | OTHER_STATES


async def keyboard_faults(page):
    controls = await page.evaluate(WATCH_FOCUS)
    # A box that scrolls is a stop too, and so is each part of a date's field.
    for _ in range(4):
        for _ in range(controls // 2 + 1):
            await page.keyboard.press("Tab")
        if not await page.evaluate("unreached.size"):
            break
    return await page.evaluate(FOCUS_FAULTS)


@pytest.mark.parametrize(("name", "pattern"), pages().items(), ids=list(pages()))
async def test_a_page_suits_a_screen_reader_a_phone_and_a_keyboard(
    world, new_page, page_of_alice, name, pattern
):
    unknown = set(re.findall(r"{(\w+)}", pattern)) - world.ids.keys()
    assert not unknown, f"Add {unknown} to `world.ids`."
    page = await (new_page(world.service.url) if name == "signed-out" else page_of_alice())
    response = await page.goto(pattern.format(**world.ids))
    is_page = response.status == STATUSES.get(name, 200) and await page.locator("main").count()
    assert is_page, f"It answers {response.status}. Does its route belong in NO_PAGES or QUERIES?"
    await screenshots(page, name)

    await page.evaluate(UNFOLD)
    faults = await accessibility_faults(page, EVERY_IMPACT) if name in WIDE else []
    faults += await keyboard_faults(page)
    # At a phone's width, boxes scroll and controls crowd, which axe-core can then see.
    await page.set_viewport_size(PHONE)
    await page.evaluate("scrollTo(0, 0)")
    faults += [*await accessibility_faults(page, EVERY_IMPACT), *await page.evaluate(STICKING_OUT)]
    assert not faults, "\n\n".join(faults)


async def test_the_first_tab_offers_to_skip_the_menu(page_of_alice):
    page = await page_of_alice()
    await page.goto("/console/artifacts")
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    await page.keyboard.press("Enter")
    await page.keyboard.press("Tab")
    await expect(page.locator("main :focus")).to_have_count(1)


async def test_each_kind_of_fault_is_noticed(new_page):
    page = await new_page(viewport=PHONE)
    await page.set_content("""
        <style>@media (prefers-color-scheme: dark) { p { color: #ddd; background: #fff } }</style>
        <p style="width: 500px">Wide</p><button></button><a href="#" tabindex="-1">Skipped</a>
        <button style="outline: 0">Plain</button><button style="position: fixed; top: 300px">Under</button>
        <div style="position: fixed; inset: 290px 0 0"></div>""")
    faults = [
        *await accessibility_faults(page),
        *await page.evaluate(STICKING_OUT),
        *await keyboard_faults(page),
    ]
    expected = ("(dark) color-contrast", "button-name", "sideways", "by Tab", "no focus", "is covered")
    assert [each for each in expected if each not in str(faults)] == []
