"""Walks the console's route table as each kind of person, with Slack and an OpenID provider side by side.

A new route is walked without being named here, if its path holds the id of a private thing. Any other must be
put in OPEN or OVERVIEWS.
"""

import json
import re
import time

from aiohttp import web

from bot.console.routes import console_routes
from tests.console.browser import file_fixture, in_browser_loop, open_console
from tests.e2e.api import Client, with_clients
from tests.e2e.console import Visitor, link_for, stored_link, text_of, visitor_with
from tests.standins.model import call
from tests.support import until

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
ISSUER = "http://127.0.0.1:9"
"""Never asked: `sign_in_at_provider` stores what it would have said."""
PEOPLE = {"carol": {"slack": "UCAROL", "email": "carol@example.com"}, "sam": {"in_slack": False}}
PAIR = {
    "users": ["UALICE", "UBOB", "sam", "group:leads"],
    "self_approval": False,
    "rules": [{"prefix": "echo", "action": "ask", "approvals": 2}],
}


def all_routes():
    application = web.Application()
    application.add_routes(console_routes(services=None))
    found = (each for each in application.router.routes() if each.method != "HEAD")
    return [f"{each.method} {each.resource.canonical}" for each in found]


def is_about_one_thing(route):
    return route in ID_IN_FORM or any(f"{{{name}}}" in route for name in PRIVATE_IDS)


def sign_in_at_provider(world, name, hours_ago=0):
    world.query("delete from console_accounts where id = ?", f"oidc:{name}")
    row = (f"oidc:{name}", ISSUER, name, f"{name}@example.com", True, json.dumps(["leads"]), None)
    world.query(
        "insert into console_accounts values (?, ?, ?, ?, ?, ?, ?, ?)", *row, time.time() - hours_ago * 3600
    )


@file_fixture
async def world(tmp_path_factory):
    """`ids` fills the placeholders with things of a private channel that Alice and Bob are in."""
    shop = {
        "checks": [{"name": "rates", "run": f"echo {SECRET}"}],
        "rules": [{"tool": "bash", "prefix": "echo", "action": "ask"}],
    }
    async with open_console(
        tmp_path_factory.mktemp("routes"),
        projects={"shop": shop | {"channels": ["CHUSH", "CGENERAL"]}, "pair": PAIR},
        people=PEOPLE,
        console={"oidc": {"issuer": ISSUER, "client_id": "x"}},
        **with_clients(ci={"projects": ["shop"], "approver": True}),
    ) as world:
        sign_in_at_provider(world, "lee")
        world.sam, world.lee = [
            await visitor_with(stored_link(world, id)) for id in ("person:sam", "oidc:lee")
        ]
        channel = world.slack.add_channel("CHUSH", "hush", True, members=["UALICE", "UBOB"])
        edit = call("bash", command=f"sed -i s/100/{SECRET}/ rates.py; printf '<svg>{SECRET}</svg>' > z.svg")
        root = await world.ask(edit, "Done.", options=SECRET, channel=channel)
        await world.finished(root)
        await world.reply(root, call("bash", command=f"echo {SECRET}"), channel=channel)
        await world.card(root)
        await world.cron(f'add "0 9 * * 1" {SECRET} news', channel=channel)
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
        refused = await visit(world, stranger, route)
        assert (refused.status, SECRET in refused.text) == (401, False), route
        # One who has left the channel, one who isn't in Slack, and a guest of another project.
        for outsider in (bob, world.sam, world.lee):
            answer = await visit(world, outsider, route)
            assert answer.status == 404 if is_about_one_thing(route) else answer.status < 404, route
            assert SECRET not in answer.text and ids["session"] not in answer.text, route
    token, schedule = Client(world, "ci"), f"/v1/schedules/{ids['schedule']}"
    assert (await token.send("GET", f"{schedule}/firings")).status == 404
    assert (await token.send("PATCH", schedule, {"prompt": "Mine"})).status == 404

    session, wait, run, artifact = (ids[name] for name in ("session", "wait", "run", "artifact"))
    made_up = [f"{press} {wait}" for press in ("grant", "deny", "continue", "answer")]
    made_up += [f"{press} {run} x" for press in ("stop", "undo", "pull_request", "carry_out", "accept_tests")]
    made_up += [f"{press} {artifact}" for press in ("new_link", "revoke_link", "publish_artifact")]
    for button in (
        *made_up,
        f"draft_setup {run}",
        f"share {session}",
        f"use_setup {session} x",
        f"propose_setup {session} x",
    ):
        assert (await bob.press(button)).status == 404, button
    for button in (f"attach_artifact {artifact}", f"check_log {run} {ids['log']}", "launch x"):
        assert (await bob.press(button)).status == 400, button
    for text in ("!diff", "!fork", "!cost", "!review"):
        assert (await bob.say(f"/sessions/{session}", text)).status == 404, text
    assert world.query("select last_seq from sessions where id = ?", session) == logged
    assert session not in (await bob.get(f"/?q={SECRET}")).text
    assert session in (await world.alice.get(f"/?q={SECRET}&show=waiting")).text
    assert "goes by its conversation" in (await world.alice.press(f"share {session}")).text


async def test_someone_who_may_be_both_in_slack_and_at_the_provider_has_one_vote(world):
    alice, bob, sam, lee = world.alice, world.bob, world.sam, world.lee
    path = await alice.start(world.script(call("bash", command="echo 1"), "One."), "pair", shared="on")
    assert "can't tell you apart" in text_of((await lee.settle(path, "Approval needed")).text)

    path = await sam.start(world.script(call("bash", command="echo 2"), "Two."), "pair", shared="on")
    for voter in (lee, bob):
        await voter.settle(path, "Approval needed")
    assert "count as one" in (await sam.get(path)).text
    await alice.settle(path, "Approval needed")
    await sam.sees(path, "Two.")


async def test_what_was_read_in_a_public_channel_is_not_for_someone_outside_slack(world):
    paths = [await world.alice.start(world.script("Read."), shared="on") for _ in range(2)]
    for path in paths:
        await world.alice.sees(path, "Read.")
    first, second = (each.rpartition("/")[2] for each in paths)
    world.query("insert into read_channels values (?, 'CGENERAL', ?)", first, False)
    assert [(await each.get(paths[0])).status for each in (world.bob, world.sam)] == [200, 404]
    assert (await world.sam.post("/sessions", text=f"!merge {first} {second}", project="shop")).status == 404


async def test_a_group_gives_nothing_new_to_someone_who_stays_away_from_the_provider(world):
    sign_in_at_provider(world, "carol")
    carol = await visitor_with(await link_for(world, "UCAROL"))
    added = await carol.post("/schedules", text=world.script("Quiet."), project="pair", cron="@daily")
    sign_in_at_provider(world, "carol", hours_ago=13)
    assert (await carol.post("/sessions", text="x", project="pair")).status == 400
    number = added.headers["Location"].rpartition("/")[2]
    world.query("update schedules set due_at = ? where id = ?", time.time(), int(number))
    fired = await until(
        lambda: world.query("select run_id from firings where schedule_id = ?", int(number)), "it"
    )
    assert fired[0][0]


async def test_what_someone_made_before_they_had_a_slack_id_stays_theirs(world):
    carol = await visitor_with(await link_for(world, "UCAROL"))
    save = call("memory", action="save", scope="personal", text="Tabs")
    path = await carol.start(world.script(save, "Kept."))
    await carol.sees(path, "Kept.")
    for table, column in (("sessions", "owner"), ("notes", "author"), ("usage", "actor")):
        world.query(f"update {table} set {column} = 'person:carol' where {column} = 'UCAROL'")
    own = [
        (await carol.post("/sessions", text=each, project="shop")).text
        for each in ("!status", "!memory", "!cost")
    ]
    assert path.rpartition("/")[2] in own[0] and "Tabs" in own[1] and "tokens in" in own[2]
    recall = world.script(call("memory", action="search"), "Recalled.")
    await carol.sees(await carol.start(recall), "Recalled.")
    assert "Tabs" in str(world.model.requests[-1])
    assert "Erase this thread" in await carol.answer_to(path, "!forget")


async def test_signing_out_ends_the_cookie(world):
    carol = await visitor_with(await link_for(world, "UCAROL"))
    assert (await visit(world, Visitor(world.service.url), SIGN_OUT)).status == 401
    assert [(await visit(world, carol, SIGN_OUT)).status, (await carol.get("/")).status] == [303, 401]
