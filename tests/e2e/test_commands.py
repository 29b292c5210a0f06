"""Subcommands, the choice of project, and the Home tab."""

import itertools
import re

import pytest
import pytest_asyncio

from tests.e2e.world import COUNT, allow_colleagues, open_world
from tests.standins.model import Hold, Tokens, say

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROJECTS = {
    "shop": {"channels": ["#shop-dev"]},
    "blog": {"mode": "edit"},
    "vault": {"users": ["UCAROL", "UGUEST"]},
}
_serial = itertools.count(1)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with open_world(tmp_path_factory.mktemp("commands"), projects=PROJECTS, started=False) as world:
        models = world.service.config["models"]
        models["default"]["price"] = {"input": 2, "output": 10, "cached_input": 0}
        models["fast"] = models["default"] | {"name": "scripted-fast"}
        world.slack.add_channel("CSHOP", "shop-dev")
        await world.start()
        allow_colleagues(world, "CGENERAL", "vault")
        yield world


@pytest.fixture
def person(world):
    """Someone with no defaults and no history."""
    user = f"UNEW{next(_serial)}"
    world.slack.add_user(user, "Nia")
    return user


@pytest.fixture
def channel(world):
    name = f"CNEW{next(_serial)}"
    world.slack.add_channel(name, name.lower())
    return name


async def answer_to(world, action, user):
    before = len(world.slack.ephemerals(user))
    await action
    await world.settle()
    [answer] = world.slack.ephemerals(user)[before:]
    return answer.content


async def slash(world, text, user="UALICE", **how):
    return await answer_to(world, world.slack.slash(text, user=user, **how), user)


async def bang(world, root, text, user="UALICE"):
    return await answer_to(world, world.slack.say(text, thread=root, user=user), user)


async def project_of(world, root):
    await world.finished(root)
    return world.query("select project from sessions where id = ?", world.session_id(root))[0][0]


async def test_help_lists_every_subcommand(world):
    names = "help status stop projects use model mode cost grants mute unmute diff undo"

    for shown in (await slash(world, "help"), await slash(world, "")):
        assert set(re.findall(r"^`(?:/smith |!)(\w+)", shown, re.MULTILINE)) >= set(names.split())
    assert "`!status`" in await answer_to(world, world.slack.mention(""), "UALICE")


async def test_a_typo_suggests_the_nearest_name(world):
    root = await world.ask("Hello.", channel="CSHOP")
    await world.finished(root)

    assert await slash(world, "stauts") == "There is no /smith stauts. Did you mean /smith status?"
    assert await bang(world, root, "!grnts") == "There is no !grnts. Did you mean !grants?"
    assert "Did you mean shop?" in await slash(world, "use shpo")
    assert "Did you mean plan?" in await bang(world, root, "!mode paln")
    assert len(world.requests(root)) == 1


async def test_options_alone_start_nothing(world):
    assert "`!status`" in await answer_to(world, world.slack.mention("project=shop mode=plan"), "UALICE")


async def test_a_sentence_that_begins_like_a_subcommand_is_a_message_with_a_hint(world):
    root = await world.ask("Hello.", channel="CSHOP")
    await world.finished(root)

    for start in ("!pr is not needed yet", "!undo that", "!merge https://example.com/pull/12 into main"):
        hint = await bang(world, root, f"{start} {world.script(f'Heard {len(start)}.')}")
        await world.slack.wait_for(root, f"Heard {len(start)}.")
        assert f"I took that as a message, and didn't run {start.split()[0]}." in hint
    assert "or read that as a request" in await bang(world, root, "!stop now", user="UBOB")
    assert (len(world.events(root, "message")), world.events(root, "order_placed")) == (4, [])


async def test_the_project_is_the_named_then_the_channels_then_the_persons(world, person, channel):
    await slash(world, "use blog me", user=person)
    assert await project_of(world, await world.ask("Hi.", user=person, channel=channel)) == "blog"
    await slash(world, "Use “Shop”", channel=channel)
    assert await project_of(world, await world.ask("Hi.", user=person, channel=channel)) == "shop"
    assert await project_of(world, await world.ask("Hi.", user=person, channel="CSHOP")) == "shop"
    named = await world.ask("Hi.", options="Project=“Blog”", user=person, channel="CSHOP")
    assert await project_of(world, named) == "blog"
    assert world.requests(named)[0].user_texts == [f"Nia: {named.request}"]
    assert "The config ties this channel to shop" in await slash(world, "use blog", channel="CSHOP")


async def test_a_listed_guest_gets_the_only_project_they_may_use(world):
    assert await project_of(world, await world.ask("Hi.", user="UGUEST")) == "vault"
    assert await slash(world, "projects", user="UGUEST") == "*vault* · standard mode"
    refusal = await answer_to(world, world.ask("Never.", options="project=vault"), "UALICE")
    assert refusal.startswith("There is no project called “vault” that you may use.")
    unknown = await answer_to(world, world.ask("Never.", options="project=vaulx"), "UALICE")
    assert unknown == refusal.replace("vault", "vaulx")


async def test_the_picker_holds_the_request_across_a_restart(world, person):
    root = await world.ask("Picked.", user=person)
    picker = await world.slack.wait_for(root, "which project")
    stale = picker.copy()
    more = await world.reply(root, "And more.", user=person)
    assert picker.buttons == ["shop", "blog"]
    await world.crash()
    assert "Only the person who asked" in await answer_to(world, world.slack.click(picker, "shop"), "UALICE")
    await world.slack.click(picker, "blog", user=person)

    assert await project_of(world, root) == "blog"
    await world.finished(more)
    assert "no longer waiting" in await answer_to(
        world, world.slack.click(stale, "shop", user=person), person
    )
    assert (picker.content, picker.buttons) == ("This thread is for blog.", [])


async def test_a_thread_can_be_stricter_than_its_project_and_never_looser(world):
    root = await world.ask("Hello.", options="project=blog")
    await world.finished(root)

    assert "not looser" in await bang(world, root, "!mode auto")
    assert "not looser" in await slash(world, "project=blog mode=standard do it")
    await world.slack.say("!MODE\u00a0‘plan’", thread=root)
    await world.slack.wait_for(root, "Alice set this thread's mode to plan.")
    await world.slack.say("model=fast", thread=root)
    reply = await world.reply(root, "Planned.")
    await world.finished(reply)
    [request] = world.requests(reply)
    assert ("write" in request.tools, request.raw["model"]) == (False, "scripted-fast")
    assert (await bang(world, root, "!status")).endswith("blog · plan mode · model fast")


async def test_a_persons_mode_and_model_apply_to_their_new_threads(world, person):
    await slash(world, "mode ask", user=person)
    await slash(world, "model fast", user=person)
    root = await world.ask(COUNT, user=person, channel="CSHOP")

    await world.card(root, "commands ask in ask mode")
    assert world.requests(root)[0].raw["model"] == "scripted-fast"
    assert "*fast*: scripted-fast  ← your default" in await slash(world, "model", user=person)


async def test_cost_shows_tokens_cache_hits_and_money(world, person):
    usage = Tokens(input=1_000_000, cached=750_000, output=100_000)
    root = await world.ask(say("Pricey.", usage=usage), user=person, channel="CSHOP")
    await world.finished(root)

    spent = "$1.50, 1,000,000 tokens in (75% from cache), 100,000 out"
    assert (await bang(world, root, "!cost", user=person)).splitlines()[:2] == [
        f"*This thread:* {spent}",
        f"*You, today (UTC):* {spent}",
    ]


async def test_stop_outside_a_thread_stops_only_ones_own_runs_in_that_channel(world, person):
    others = Hold("Untouched.")
    own = await world.ask(Hold(), user=person, channel="CSHOP")
    other = await world.ask(others, user="UBOB", channel="CSHOP")
    await world.settle()

    assert "nothing running in this channel" in await slash(world, "stop", user=person)
    assert "Stopping 1 run" in await slash(world, "stop", user=person, channel="CSHOP")
    await world.slack.wait_for(own, "Stopped by Nia.")
    assert "aren't among the users" in await bang(world, other, "!stop", user="UOUTSIDER")
    others.release()
    await world.slack.wait_for(other, "Untouched.")


async def test_home_shows_what_waits_and_keeps_private_threads_private(world, person):
    slack = world.slack
    slack.add_channel("CSECRET", "secret", private=True, members=["UBOB"])
    await slash(world, "use blog me", user=person)
    own = await world.ask("Mine.", user=person)
    public = await world.ask(COUNT, options="project=blog", user="UBOB")
    private = await world.ask(COUNT, options="project=blog", user="UBOB", channel="CSECRET")
    direct = await world.ask(COUNT, options="project=blog", user="UBOB", channel=slack.dm("UBOB"))
    await world.finished(own)
    for root in (public, private, direct):
        await world.card(root)

    await slack.open_home(person)
    await slack.open_home("UBOB")
    theirs, bobs = (await slack.wait_for_home(person)).content, (await slack.wait_for_home("UBOB")).content
    waiting, _, rest = theirs.partition("Your sessions")
    assert [root.request in waiting for root in (public, private, direct)] == [True, False, False]
    assert [root.request in bobs.partition("Your sessions")[0] for root in (public, private, direct)] == [
        True
    ] * 3
    assert [part in rest for part in (own.request, "100 tokens in", "*Project:* blog")] == [True] * 3
    assert own.request in await slash(world, "status", user=person)


@pytest.mark.parametrize("typed", ["blog", "!use “Blog”", "<@USMITH> project=blog"])
async def test_the_picker_takes_a_typed_answer(world, person, typed):
    root = await world.ask("Picked.", user=person)
    await world.slack.wait_for(root, "which project")
    await world.slack.say(typed, thread=root, user=person)

    assert await project_of(world, root) == "blog"
    assert [request.user_texts for request in world.requests(root)] == [[f"Nia: {root.request}"]]
