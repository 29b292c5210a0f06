"""With no Slack, the console is the chat."""

from tests.e2e.console import LINK, visitor_with
from tests.e2e.world import open_world
from tests.standins.model import call


async def test_serve_prints_a_link_and_login_works_beside_it(tmp_path):
    async with open_world(tmp_path, transport=None, projects={"shop": {"mode": "ask"}}) as world:
        operator = await visitor_with(LINK.search(world.service.log)[0])
        assert (await operator.send("GET", "/")).headers["Location"] == "/console/"
        path = await operator.start(world.script(call("bash", command="echo hi"), "I said hi."))
        await operator.settle(path, "Approval needed", decision="approve")
        assert "Approved by the operator" in await operator.sees(path, "I said hi.")

        await operator.post("/schedules", text=world.script("All quiet."), project="shop", cron="@daily")
        await operator.post("/schedules/1", do="run")
        await operator.sees("/?q=quiet", "Done")

        code, link, _ = await world.service.run("login", "--revoke-all")
        again = await visitor_with(link.strip())
        assert (code, (await again.get(path)).status, (await operator.get(path)).status) == (0, 200, 401)
