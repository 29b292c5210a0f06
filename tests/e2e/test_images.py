"""A verdict that only the project's image makes possible."""

from tests.e2e.world import open_world
from tests.standins.images import base, image_registry, layer
from tests.standins.model import call

# The server has no such program, and the image has no git, Python or bash.
AUDIT = """#!/bin/sh
read -r name _ amount < rates.py
[ "$amount" -le "$(cat limit.tmp)" ] || { echo "$name is above the limit"; exit 1; }
"""


async def test_setup_commands_and_checks_see_the_image(tmp_path):
    with image_registry() as registry:
        tools = layer({"opt/audit/bin/audit-rates": AUDIT, "opt/audit/limit": "150\n"})
        project = {
            "image": registry.push("1", base(), tools, env=["PATH=/opt/audit/bin:/bin", "AUDIT=/opt/audit"]),
            "setup": "cat $AUDIT/limit > limit.tmp",
            "checks": [{"name": "audit", "run": "audit-rates"}],
        }
        async with open_world(tmp_path, projects={"shop": project}) as world:
            lower = call("edit", path="rates.py", old="100", new="80")
            root = await world.ask(lower, call("bash", command="audit-rates && echo fine"), "Lowered.")
            assert "Checks passed" in (await world.slack.wait_for(root, "Lowered.")).content
            assert world.results(root)[-1] == "fine\n[Exit code 0.]"

            await world.finished(root)
            registry.is_away = True
            await world.crash()
            root = await world.ask(call("edit", path="rates.py", old="100", new="900"), *["Raised."] * 5)
            assert "Checks failed" in (await world.slack.wait_for(root, "Raised.")).content
            assert "FREE_FROM is above the limit" in str(world.requests(root)[-1].user_texts)
    assert registry.downloads(tools) == 1
