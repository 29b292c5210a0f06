"""One screen for secrets, on every way out."""

import html
import re
import subprocess

import pytest
import pytest_asyncio

from tests.e2e.api import Client, with_clients
from tests.e2e.console import link_for, visitor_with
from tests.e2e.hooking import OUTBOUND
from tests.e2e.world import open_world
from tests.releases.stored import open_tables
from tests.standins.github import GitHubStandin
from tests.standins.mcp import McpStandin
from tests.standins.model import call
from tests.standins.sites import Site
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Assembled here so that secret scanners don't take this file for a leak.
TOKEN, OTHER, OLD = ("ghp_" + unit * 9 for unit in ("q7Zk", "w3Xv", "m5Rt"))
TRACE = TOKEN[4:12].lower()
"""Enough to know it by where it is cut short, or in a branch's name."""
PUSH = call("pull_request", title="Add the client", body="As asked.")
BUTTON = "Let it through"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    clients = with_clients(ci={"projects": ["shop"]})
    async with Site() as site, McpStandin() as docs, open_world(folder, started=False, **clients) as world:
        commit_files(
            world.repository,
            {"fixtures.py": f"SAMPLE = '{OLD}'\n", ".env.d/.env": "PORT=1\n", "test.jks": "keys"},
        )
        async with GitHubStandin(folder / "hub", world.repository) as hub:
            world.site, world.docs, world.hub = site, docs, hub
            world.service.config["projects"]["shop"] = {
                "repo": hub.git_url,
                "mode": "auto",
                "approvers": ["UALICE"],
                "channels": ["CGENERAL"],
                "forge": {"token_env": "HUB_TOKEN"},
                "checks": [{"name": "show", "run": "! cat client.py"}],
                "rework_rounds": 0,
                "network": [site.host],
                "private_networks": ["127.0.0.1/32"],
            }
            world.service.config["projects"]["strict"] = {
                "repo": str(world.repository),
                "self_approval": False,
            }
            server = {"url": docs.url, "token_env": "DOCS_TOKEN", "tools": ["lookup"], "projects": ["shop"]}
            world.service.config |= {
                "mcp": {"docs": server},
                "web": {"search": "searxng", "search_url": site.url},
                "webhooks": [{"url": f"{site.url}/news", "secret_env": "OPS_SECRET"}],
            }
            secrets = {"HUB_TOKEN": hub.token, "DOCS_TOKEN": docs.token, "OPS_SECRET": OUTBOUND}
            world.service.variables |= secrets
            await world.start()
            yield world


def sh(command):
    return call("bash", command=command)


def all_of_the_forge(hub):
    objects = ["git", "-C", hub.bare, "cat-file", "--batch-all-objects", "--batch"]
    return f"{subprocess.check_output(objects)} {git(hub.bare, 'for-each-ref')} {hub.pulls}"


def uploads(world, root):
    return {file.name: file.data for message in world.slack.replies(root) for file in message.files}


async def attach_all(slack, listed):
    for block in listed.blocks:
        for control in block.get("elements", ()):
            if "Attach here" in str(control):
                await slack.operate(listed, block, control)


async def all_of_the_api(api, session_id):
    session, query = f"/v1/sessions/{session_id}", f"?session_id={session_id}"
    runs, artifacts = await api.get(f"/v1/runs{query}"), await api.get(f"/v1/artifacts{query}")
    paths = [session, f"{session}/diff", f"{session}/events?follow=false", "/v1/sessions", "/v1/approvals"]
    paths += [f"/v1/artifacts/{each['id']}/content" for each in artifacts["items"]]
    paths += [f"/v1/runs/{each['id']}/diff" for each in runs["items"]]
    checks = f"/v1/runs/{runs['items'][-1]['id']}/checks"
    paths += [checks, *(f"{checks}/{each['log_id']}" for each in (await api.get(checks))["checks"])]
    typed = await api.post("/v1/commands", text="!diff", session_id=session_id)
    return {"runs": runs, "artifacts": artifacts, "!diff": typed} | {p: await api.get(p) for p in paths}


async def all_of_the_console(visitor, session_id):
    """Every page and download that a link leads to."""
    pages, waiting = {}, ["/", f"/sessions/{session_id}"]
    for path in waiting:
        if path not in pages:
            pages[path] = (await visitor.get(path)).text
            links = re.findall(r'href="/console(/(?:sessions|artifacts|waits)/[^"#]+)', pages[path])
            waiting += map(html.unescape, links)
    return pages


async def test_a_planted_token_is_in_nothing_that_leaves(world):
    slack, hub = world.slack, world.hub
    git(hub.bare, "branch", "idea", "main")
    pull = hub.propose("idea")
    plant = f"""
        printf 'import os\\nKEY = "{TOKEN}"\\n' > client.py; touch {TOKEN}.txt; mkdir site; cp client.py site
        cp client.py $OUTPUT_DIR/report.txt; gzip < client.py > $OUTPUT_DIR/packed.gz
        echo fine | tee $OUTPUT_DIR/{TOKEN}.csv > $OUTPUT_DIR/fine.txt
        yes {TOKEN} | head -5000"""
    ways = {
        "client.py, line 2: a GitHub token": call("pull_request", title=f"Use {TOKEN}", body=TOKEN),
        "site/client.py, line 2": call("publish", path="site"),
        "the review:": call("forge", action="review", number=pull["number"], body=TOKEN),
        "the URL at": call("fetch", url=f"{world.site.url}/page?key={TOKEN}"),
        "the query:": call("web_search", query=f"whose is {TOKEN}"),
        "the arguments": call("docs_lookup", _word=TOKEN),
    }
    todo = call("todo", items=[{"text": f"Use {TOKEN}", "status": "done"}])
    root = await world.ask(sh(plant), todo, *ways.values(), f"Wrote {TOKEN}.", options=f"{'So ' * 15}{TOKEN}")
    result = await slack.wait_for(root, button="Log: show", timeout=60)
    planted, _, *stopped = world.results(root)

    assert "report.txt, line 2: a GitHub token" in planted and "packed.gz, line 2" in planted
    assert [place for place, text in zip(ways, stopped, strict=True) if place not in text] == []
    assert "the name of ghp_••••.txt" in stopped[0] and "the title" in stopped[0]
    assert TRACE not in str(stopped).lower()

    await slack.click(result, "Log: show")
    await slack.click(result, next(each for each in result.buttons if "pull request" in each))
    await slack.wait_for(root, "Reply to have me take it out")
    await slack.say("!diff", thread=root)
    await slack.say("!artifacts", thread=root)
    await attach_all(slack, await slack.wait_for_ephemeral("UALICE", button="Attach here"))
    await until(
        lambda: {"show.log", "change.diff", "command-1.log"} <= uploads(world, root).keys(), "uploads"
    )

    # Taken out of the files, it is still in a commit, and in that commit's message.
    commit = f"git add -A; git commit -qm 'Use {TOKEN}'; git rm -qr site client.py ghp_*; echo ok > ok.txt"
    later = await world.reply(root, sh(commit), PUSH, sh("git reset -q HEAD~"), "Taken out.")
    await world.finished(later)
    assert re.search(
        "Alice called pull_request.*Result: Stopped.*client.py, line 2", str(world.requests(later)[0])
    )
    assert re.search(
        r"client.py, line 2, in commit \w+: .*the message, line 1, in commit", world.results(later)[-2], re.S
    )
    await slack.say(f'!pr "Stop using {TOKEN}"', thread=root)
    await until(lambda: world.events(root, "pushed"), "the push")
    session_id = world.session_id(root)
    await until(
        lambda: sum(session_id in str(each.body) for each in world.site.visits) == 4, "a webhook for each run"
    )
    await slack.open_home()
    await slack.wait_for_home("UALICE")
    await world.settle()

    visitor = await visitor_with(await link_for(world, "UALICE"))
    left = {
        "Slack": slack.calls,
        "uploads": uploads(world, root),
        "the forge": all_of_the_forge(hub),
        "webhooks, pages and searches": world.site.visits,
        "the MCP server": world.docs.calls,
        "the service's log": world.service.log,
        **await all_of_the_api(Client(world, "ci"), session_id),
        **await all_of_the_console(visitor, session_id),
    }
    assert [way for way, content in left.items() if TRACE in str(content).lower()] == []
    assert hub.pulls[-1]["title"] == "Stop using ghp_••••"
    assert left["uploads"].keys() & {"fine.txt", "report.txt", "packed.gz"} == {"fine.txt"}
    assert sum("ghp_••••" in str(content) for content in left.values()) > 15


async def test_a_push_is_screened_whatever_git_carries_it_in(world):
    hide = f"""
        git checkout -q --orphan stray; git rm -qrf .
        echo {OTHER} > root.txt; git add -A; git commit -qm Root
        git checkout -q main; git merge -q -s ours --allow-unrelated-histories -m Merge stray
        (head -c 5000000 /dev/zero; echo {OTHER}) > large.bin; ln -s {OTHER} link; echo A=1 > .env
        echo OLD = 1 >> fixtures.py; gzip < fixtures.py > fixtures.gz"""
    root = await world.ask(sh(hide), PUSH, "Stopped.")
    await world.finished(root)

    found = re.findall(r"^- ([\w.]+)(?:, line 1)?(, in commit)?", world.results(root)[-1], re.MULTILINE)
    assert dict(found) == {".env": "", "large.bin": "", "link": "", "root.txt": ", in commit"}


async def test_a_change_to_what_the_base_holds_is_pushed_and_its_diff_applies(world, tmp_path):
    api, clone = Client(world, "ci"), tmp_path / "clone"
    root = await world.ask(
        sh("echo A = 1 >> fixtures.py; echo B=2 >> .env.d/.env; mv test.jks moved.jks"), PUSH, "Done."
    )
    await world.finished(root)
    assert world.results(root)[-1].startswith("Opened pull request")

    git(tmp_path, "clone", "-q", world.hub.bare, clone)
    [run] = (await api.get(f"/v1/runs?session_id={world.session_id(root)}"))["items"]
    (tmp_path / "run.diff").write_text(await api.get(f"/v1/runs/{run['id']}/diff"))
    git(clone, "apply", tmp_path / "run.diff")


async def test_an_artifact_of_an_earlier_version_is_screened_as_it_leaves(world):
    root = await world.ask(sh("echo fine | tee $OUTPUT_DIR/old.txt > $OUTPUT_DIR/clean.txt"), "Made.")
    await until(lambda: len(uploads(world, root)) == 2, "the files")
    with open_tables(world) as (connection, tables):
        own = tables["artifacts"].c.session_id == world.session_id(root)
        connection.execute(tables["artifacts"].update().where(own).values(is_screened=False))
        ids = {each.name: each.id for each in connection.execute(tables["artifacts"].select().where(own))}
    [stored] = (world.service.data / "blobs").rglob(ids["old.txt"])
    stored.write_text(TOKEN)

    api, visitor = Client(world, "ci"), await visitor_with(await link_for(world, "UALICE"))
    assert await api.get(f"/v1/artifacts/{ids['clean.txt']}/content") == "fine\n"
    for answer in (
        await api.send("GET", f"/v1/artifacts/{ids['old.txt']}/content"),
        await visitor.get(f"/artifacts/{ids['old.txt']}/file"),
    ):
        assert "old.txt, line 1: a GitHub token" in answer.text and TRACE not in answer.text.lower()
    await world.slack.say("!artifacts", thread=root)
    await attach_all(world.slack, await world.slack.wait_for_ephemeral("UALICE", "clean.txt"))
    await world.slack.wait_for_ephemeral("UALICE", "old.txt, line 1: a GitHub token")
    await world.settle()
    names = sorted(file.name for message in world.slack.replies(root) for file in message.files)
    assert names == ["clean.txt", "clean.txt", "old.txt"]


async def test_an_approver_lets_a_false_alarm_through_for_that_content_alone(world):
    slack, write = world.slack, f"cp fixtures.py moved.py; echo {OTHER} > sample.txt"
    root = await world.ask(sh(write), PUSH, "Stopped.", user="UBOB")
    card = await slack.wait_for(root, "sample.txt, line 1", button=BUTTON)
    await world.finished(root)
    assert "moved.py" not in card.content

    await slack.click(card, BUTTON, user="UBOB")
    await slack.wait_for_ephemeral("UBOB", "You aren't an approver")
    stop_id = world.events(root, "secrets_found")[0]["stop_id"]
    typed = {"text": f"!allow {stop_id}", "session_id": world.session_id(root)}
    assert (await Client(world, "ci").refusal("/v1/commands", **typed))[0] == 403
    await slack.click(card, BUTTON, user="UALICE")
    await slack.wait_for(root, "Let through by")
    again = await world.reply(
        root,
        call("publish", path="sample.txt"),
        sh(f"cp sample.txt copy.txt; echo {OTHER[:-1]}z >> sample.txt"),
        PUSH,
        sh(f"rm copy.txt; printf '# A sample\\n{OTHER}\\n' > sample.txt"),
        PUSH,
        "Pushed.",
        user="UBOB",
    )
    await world.finished(again)

    published, _, widened, _, pushed = world.results(again)[-5:]
    assert "sample.txt, line 1" in published
    assert "copy.txt, line 1" in widened and "sample.txt, lines 1, 2" in widened
    assert pushed.startswith("Opened pull request")
    assert git(world.hub.bare, "show", f"{world.hub.pulls[-1]['head']}:sample.txt").endswith(OTHER)
    assert [each["actor"]["id"] for each in world.events(root, "secrets_let_through")] == ["UALICE"]


async def test_an_output_file_is_attached_once_someone_else_lets_it_through(world):
    world.slack.add_channel("CSTRICT", "strict")
    # Moving to another commit takes a snapshot in mid-run, while the agent can still mend the file.
    write = sh(f"echo {OTHER} > $OUTPUT_DIR/sample.txt; git checkout -q HEAD~")
    root = await world.ask(write, "Made.", options="project=strict", channel="CSTRICT")
    await world.finished(root)
    assert str(world.requests(root)[-1].messages).count("are not attached") == 1
    card = await world.slack.wait_for(root, "sample.txt, line 1", button=BUTTON)
    await world.slack.click(card, BUTTON, user="UALICE")
    await world.slack.wait_for_ephemeral("UALICE", "needs someone else")
    assert uploads(world, root) == {}

    await world.slack.click(card, BUTTON, user="UBOB")
    await until(lambda: uploads(world, root) == {"sample.txt": f"{OTHER}\n".encode()}, "the file")


async def test_nobody_can_let_the_services_own_secret_through(world):
    own = world.docs.token
    root = await world.ask(sh(f"printf %s%s {own[:5]} {own[5:]} | gzip > dump.gz"), PUSH, "Stopped.")
    card = await world.slack.wait_for(root, "nobody can let this through")
    await world.slack.say(f"!allow {world.events(root, 'secrets_found')[0]['stop_id']}", thread=root)

    await world.slack.wait_for_ephemeral("UALICE", "one of the service's own secrets")
    assert (card.buttons, world.events(root, "secrets_let_through")) == ([], [])
