"""Walks the console's route table as a member, a stranger and a non-member of a private channel.

A new route is walked without being named here, if its path holds the id of a private thing. Any other must be
put in OPEN or OVERVIEWS.
"""

import re

from aiohttp import web

from bot.console.routes import console_routes
from tests.console.browser import file_fixture, in_browser_loop, open_console
from tests.e2e.console import Visitor, link_for, visitor_with
from tests.standins.model import call

pytestmark = in_browser_loop

OPEN = {
    "GET /",
    "GET /console",
    "GET /console/login/{key}",
    "POST /console/login/{key}",
    "GET /console/oidc/callback",
    "GET /console/oidc/start",
    "GET /console/static/{edition}/{name}",
}
"""They need no sign-in."""
OVERVIEWS = {
    "GET /console/",
    "GET /console/artifacts",
    "GET /console/insights",
    "GET /console/schedules",
    "GET /console/schedules/preview",
    "GET /console/suggestions",
    "GET /console/waiting",
    "POST /console/schedules",
    "POST /console/sessions",
}
"""They are about no one thing, and leave out what isn't the reader's."""
ID_IN_FORM = {"POST /console/press"}
SIGN_OUT = "POST /console/logout"
QUERIES = {
    "GET /console/sessions/{session}/changes/part": "number=0",
    "GET /console/sessions/{session}/changes/image": "number=1",
    "GET /console/suggestions": "project=shop",
}
"""What a route needs after `?` to answer a member with 200. It may hold the same placeholders as a path."""
PRIVATE_IDS = ("session", "wait", "artifact", "schedule")
SECRET = "hushed"


def all_routes():
    application = web.Application()
    application.add_routes(console_routes(services=None))
    found = (each for each in application.router.routes() if each.method != "HEAD")
    return [f"{each.method} {each.resource.canonical}" for each in found]


def is_about_one_thing(route):
    return route in ID_IN_FORM or any(f"{{{name}}}" in route for name in PRIVATE_IDS)


@file_fixture
async def world(tmp_path_factory):
    """`ids` fills the placeholders with things of a private channel that Alice and Bob are in."""
    shop = {
        "checks": [{"name": "rates", "run": f"echo {SECRET}"}],
        "rules": [{"tool": "bash", "prefix": "echo", "action": "ask"}],
    }
    async with open_console(tmp_path_factory.mktemp("routes"), projects={"shop": shop}) as world:
        channel = world.slack.add_channel("CHUSH", "hush", True, members=["UALICE", "UBOB"])
        edit = call("bash", command=f"sed -i s/100/{SECRET}/ rates.py; printf '<svg>{SECRET}</svg>' > z.svg")
        root = await world.ask(edit, "Done.", options=SECRET, channel=channel)
        await world.finished(root)
        await world.reply(root, call("bash", command=f"echo {SECRET}"), channel=channel)
        await world.card(root)
        await world.slack.slash(f'cron add "0 9 * * 1" {SECRET} news', channel=channel)
        await world.slack.wait_for_ephemeral("UALICE", "will post here")
        await world.settle()
        session = world.session_id(root)

        def first(sql):
            return world.query(sql, session)[0][0]

        world.ids = {
            "session": session,
            "wait": first("select id from waits where session_id = ?"),
            "artifact": first("select id from artifacts where session_id = ?"),
            "seq": first("select seq from events where session_id = ? and kind = 'call_finished'"),
            "run": first("select id from runs where session_id = ? and ended_at is null"),
            "log": world.events(root, "checks_finished")[0]["report"]["checks"][0]["log_id"],
            "schedule": world.query("select id from schedules where channel = ?", channel)[0][0],
        }
        yield world


async def visit(world, visitor, route):
    method, pattern = route.split()
    pattern += f"?{QUERIES[route]}" if route in QUERIES else ""
    unknown = set(re.findall(r"{(\w+)}", pattern)) - world.ids.keys()
    assert not unknown, f"For {route}, add {unknown} to `world.ids`."
    fields = {"button": f"approve {world.ids['wait']}", "do": "pause", "text": "hi"}
    return await visitor.send(method, pattern.format(**world.ids), **fields)


async def test_every_route_is_of_a_known_kind():
    named = {*OPEN, *OVERVIEWS, *ID_IN_FORM, *QUERIES, SIGN_OUT}
    assert [each for each in all_routes() if not (each in named or is_about_one_thing(each))] == []
    assert named - set(all_routes()) == set()


async def test_no_route_gives_a_private_channel_away(world):
    ids, bob, stranger = world.ids, world.bob, Visitor(world.service.url)
    routes = [each for each in all_routes() if each not in {*OPEN, SIGN_OUT}]
    for route in routes:
        assert route.startswith("POST") or (await visit(world, bob, route)).status in (200, 204), route

    world.slack.channels["CHUSH"].members.remove("UBOB")
    logged = world.query("select last_seq from sessions where id = ?", ids["session"])
    # Live updates go by what Slack last said, which any page asks anew.
    await bob.get("/")
    for route in routes:
        refused, answer = await visit(world, stranger, route), await visit(world, bob, route)
        assert (refused.status, SECRET in refused.text) == (401, False), route
        assert answer.status == 404 if is_about_one_thing(route) else answer.status < 404, route
        assert SECRET not in answer.text and ids["session"] not in answer.text, route

    session, wait, run, artifact = (ids[name] for name in ("session", "wait", "run", "artifact"))
    made_up = [f"{press} {wait}" for press in ("grant", "deny", "continue", "answer")]
    made_up += [f"{press} {run} x" for press in ("stop", "undo", "pull_request", "carry_out", "accept_tests")]
    made_up += [f"{press} {artifact}" for press in ("new_link", "revoke_link", "publish_artifact")]
    for button in (*made_up, f"draft_setup {run}", f"use_setup {session} x", f"propose_setup {session} x"):
        assert (await bob.press(button)).status == 404, button
    for button in (f"attach_artifact {artifact}", f"check_log {run} {ids['log']}", "launch x"):
        assert (await bob.press(button)).status == 400, button
    for text in ("!diff", "!fork", "!cost", "!review"):
        assert (await bob.say(f"/sessions/{session}", text)).status == 404, text
    assert world.query("select last_seq from sessions where id = ?", session) == logged
    assert session not in (await bob.get(f"/?q={SECRET}")).text
    assert session in (await world.alice.get(f"/?q={SECRET}&show=waiting")).text


async def test_signing_out_ends_the_cookie(world):
    carol = await visitor_with(await link_for(world, "UCAROL"))
    assert (await visit(world, Visitor(world.service.url), SIGN_OUT)).status == 401
    assert [(await visit(world, carol, SIGN_OUT)).status, (await carol.get("/")).status] == [303, 401]
