"""Waits end by the clock too, and follow the config of the day on which they are decided."""

from tests.e2e.world import COUNT, open_world
from tests.support import until


async def test_a_card_gets_one_reminder_then_expires_and_the_agent_is_told(tmp_path):
    projects = {"shop": {"mode": "edit", "approvers": ["UBOB"]}}
    async with open_world(tmp_path, projects=projects, limits={"approval_ttl": "6s"}) as world:
        root = await world.ask(COUNT, "Left undone.")
        card = await world.card(root)
        stale = card.copy()

        await world.slack.wait_for(root, "Left undone.")
        await until(lambda: not card.buttons)
        await world.slack.click(stale, "Approve", user="UBOB")
        await world.slack.wait_for_ephemeral("UBOB", "has expired")
        [reminder] = [each for each in world.slack.replies(root) if "Still waiting" in each.content]
        assert reminder.pings == {"UBOB"}
        assert "Expired before anyone decided." in card.content
        assert world.results(root)[0].startswith("Not run: it expired")
        assert world.events(root, "call_started") == []

        await world.slack.say("!publish rates.py", thread=root)
        await world.slack.wait_for(root, "Not run: it expired with no decision.")
        assert world.count(root, "Say what is left") == 0


async def test_rights_and_rules_that_changed_over_a_restart_apply_to_old_cards(tmp_path):
    async with open_world(tmp_path, projects={"shop": {"mode": "edit"}}) as world:
        root = await world.ask(COUNT, "Tried.")
        card = await world.card(root)
        assert await world.service.stop() == 0
        world.service.config["projects"]["shop"] |= {
            "approvers": ["UBOB"],
            "rules": [{"prefix": "echo", "action": "deny"}],
        }
        await world.start()

        await world.slack.click(card, "Approve", user="UALICE")
        await world.slack.wait_for_ephemeral("UALICE", "aren't an approver")
        await world.slack.click(card, "Approve", user="UBOB")
        await world.finished(root)
        assert world.results(root) == ["Not run: the rule for commands that run “echo” denies it."]


async def test_without_a_sandbox_every_command_asks_and_says_so(tmp_path):
    projects = {"shop": {"mode": "auto", "rules": [{"tool": "bash", "action": "allow"}]}}
    async with open_world(tmp_path, projects=projects, started=False) as world:
        broken = tmp_path / "bin" / "bwrap"
        broken.parent.mkdir()
        broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
        broken.chmod(0o755)
        world.service.variables["PATH"] = f"{broken.parent}:{world.service.environment['PATH']}"
        await world.start()
        root = await world.ask(COUNT, "Counted.")

        card = await world.card(root, "It will run unconfined")
        assert "Approve for this thread" not in card.buttons
        assert "Every command will ask first" in world.service.log
        await world.slack.click(card, "Approve")
        await world.finished(root)
        assert world.executions(root) == 1
