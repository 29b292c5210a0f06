"""With no Slack, the console is the chat. Here a proxy would serve it over HTTPS, under a path."""

import re

from tests.e2e.console import Visitor, visitor_with
from tests.e2e.hooking import VARIABLES, alert, recipes
from tests.e2e.publishing import fetch
from tests.e2e.world import open_world
from tests.standins.model import call

PUBLIC = "https://example.com/smith"


async def login(world, *options):
    code, link, _ = await world.service.run("login", *options)
    assert (code, link[: len(PUBLIC)]) == (0, PUBLIC)
    return await visitor_with(world.service.url + link.strip().removeprefix(PUBLIC))


async def test_the_operator_signs_in_chats_and_follows_schedules_and_hooks(tmp_path):
    tables = {"server": {"public_url": f"{PUBLIC}/"}, "hooks": {"alerts": recipes()["alerts"]}}
    async with open_world(
        tmp_path, transport=None, projects={"shop": {"mode": "ask"}}, variables=VARIABLES, **tables
    ) as world:
        assert "run `threadsmith login`" in world.service.log and not world.query(
            "select 1 from console_keys"
        )
        operator = await login(world)
        assert (await operator.send("GET", "/")).headers["Location"] == "/smith/console/"
        path = await operator.start(world.script(call("bash", command="echo hi"), "I said hi."))
        await operator.settle(path, "Approval needed")
        shown = await operator.sees(path, "I said hi.")
        assert "Approved by the operator" in shown
        assert set(re.findall(r'(?:href|src|action|data-follow)="(/\w*/?\w*)', shown)) == {"/smith/console"}
        cookie = (await Visitor(operator.url).get(path)).headers["Set-Cookie"]
        assert {"Secure", "Path=/smith/console"} <= set(cookie.split("; "))

        await operator.post("/schedules", text=world.script("All quiet."), project="shop", cron="@daily")
        await operator.post("/schedules/1", do="run")
        assert "<mark>" in await operator.sees("/?q=quiet", "Done")

        _, answer = await alert(world, world.script("The disk is full."))
        await operator.sees(f"/sessions/{answer['session_id']}", "The disk is full.")

        again = await login(world, "--revoke-all")
        assert ((await again.get(path)).status, (await operator.get(path)).status) == (200, 401)

        # With no address from outside, a service on loopback gives links at its own.
        del world.service.config["server"]["public_url"]
        await world.crash()
        operator = await visitor_with((await world.service.run("login"))[1].strip())
        await operator.say(path, "!publish rates.py")
        await operator.settle(path, "opens only on the service")
        await operator.sees(f"{path}/artifacts", "Open link")
        [(link,)] = world.query("select link from artifacts where link is not null")
        assert link.startswith(world.service.url) and b"100" in (await fetch(link)).body
