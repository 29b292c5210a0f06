"""What became of pull requests, in the console and over the API."""

import re
import time

from tests.e2e.api import Client, with_clients
from tests.e2e.console import link_for, text_of, visitor_with
from tests.e2e.world import open_world

HOUR, DAY = 3600, 86400


async def test_pull_requests_are_counted_for_those_who_may_see_their_project(tmp_path):
    projects = {"shop": {}, "vault": {"users": ["UBOB"]}}
    clients = with_clients(ci={"projects": ["shop"]}, lead={"projects": ["shop", "vault"]})
    async with open_world(tmp_path, projects=projects, **clients) as world:
        ci, lead, began = Client(world, "ci"), Client(world, "lead"), time.time() - 10 * DAY

        async def session(project="shop", private=False):
            made = (await lead.post("/v1/sessions", project=project))["id"]
            world.query("update sessions set private = ? where id = ?", private, made)
            return made

        def pull(number, session_id, state, opened, ended=None, project="shop", touched=False):
            columns = (
                "project, number, session_id, state, touched, opened_at, ended_at, url, seen_seq, progress"
            )
            times = began + opened * HOUR, ended and began + ended * HOUR
            values = (project, number, session_id, state, touched, *times)
            world.query(
                f"insert into pull_requests ({columns}) values (?,?,?,?,?,?,?, '', 0, '{{}}')", *values
            )

        def spend(session_id, hour, usd, project="shop"):
            columns = "session_id, project, at, usd, actor, input_tokens, cached_tokens, output_tokens"
            values = (session_id, project, began + hour * HOUR, usd)
            world.query(f"insert into usage ({columns}) values (?,?,?,?, 'UBOB', 1, 0, 1)", *values)

        twice, hidden, guarded = await session(), await session(private=True), await session("vault")
        pull(1, twice, "merged", 1, 3)
        pull(2, twice, "merged", 5, 9, touched=True)
        for hour, usd in [(0, 1), (2, 2), (4, 4), (10, 800)]:
            spend(twice, hour, usd)
        spend(twice, 2, 1600, project="vault")
        pull(3, hidden, "merged", 1, 7)
        spend(hidden, 0, 100)
        pull(4, None, "closed", 1, 2)
        pull(5, None, "open", 1)
        pull(6, None, "merged", -100 * 24, 1)
        pull(1, guarded, "merged", 1, 73, project="vault")
        spend(guarded, 0, 50, project="vault")

        shop = {"opened": 5, "merged": 3, "merged_untouched": 2, "closed": 1}
        shop |= {"median_seconds_to_merge": 4 * HOUR, "median_usd_to_merge": 3.5}
        shop |= {"merges_in_medians": 3, "merges_without_cost": 1}
        route = "/v1/insights/pull-requests"
        answer = await ci.get(route)
        assert (answer["total"], answer["projects"]) == (shop, {"shop": shop})
        assert (await ci.get(f"{route}?days=365"))["total"]["merged"] == 4
        nothing = (await ci.get(f"{route}?days=1"))["total"]
        assert (nothing["opened"], nothing["median_seconds_to_merge"]) == (0, None)
        assert (await lead.get(route))["total"]["opened"] == 6
        assert (await lead.get(f"{route}?project=Vault"))["total"]["median_usd_to_merge"] == 50
        assert (await ci.send("GET", f"{route}?project=vault")).problem[0] == 403
        assert "days" in (await ci.send("GET", f"{route}?days=0")).problem[1]

        async def rows_for(user, query=""):
            page = (await (await visitor_with(await link_for(world, user))).get(f"/insights{query}")).text
            table = page.partition("<h2>Pull requests")[2].partition("<tbody>")[2]
            return [text_of(row.replace("<td>", "|")) for row in re.findall("<tr>.*</tr>", table)]

        assert await rows_for("UALICE") == ["shop|5|3|2|1|4 h|$3.50"]
        assert await rows_for("UALICE", "?project=vault") == []
        assert await rows_for("UBOB") == ["shop|5|3|2|1|4 h|$3.50", "vault|1|1|1|0|3 days|$50.00"]

        spend(guarded, 1, None, project="vault")
        partly_priced = (await lead.get(f"{route}?project=vault"))["total"]
        assert (partly_priced["median_usd_to_merge"], partly_priced["merges_without_cost"]) == (None, 1)
