"""Draining, logs, metrics, backup and restore. The tests share one service, and run in order."""

import json
import signal
import zipfile

import pytest
import pytest_asyncio
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.api import Client, with_clients
from tests.e2e.world import COUNT, open_world, sleeper
from tests.standins.model import Hold, call, calls
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")
HELD = call("bash", command="touch waits; until [ -e go ]; do sleep 0.05; done; echo went")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    clients = with_clients(watcher={"projects": ["shop"]}, prometheus={"projects": []})
    async with open_world(
        tmp_path_factory.mktemp("operations"),
        started=False,
        server={"log_format": "json"},
        projects={"shop": {"rules": [{"prefix": "cat", "action": "ask"}]}, "hidden": {}},
        **clients,
    ) as world:
        world.service.config["models"]["default"]["price"] = {"input": 2, "output": 10}
        await world.start()
        yield world


async def ask(world, *steps, **how):
    return await world.ask(*steps, options="project=shop", **how)


async def is_held(world, root):
    await until(lambda: world.requests(root) and (world.checkout(root) / "waits").exists())


async def scrape(world):
    answer = await Client(world, "watcher").send("GET", "/metrics")
    samples = [each for family in text_string_to_metric_families(answer.text) for each in family.samples]
    return {
        (each.name.removeprefix("threadsmith_"), *sorted(each.labels.values())): each.value
        for each in samples
    }


def outcomes(world, root):
    return [event["outcome"] for event in world.events(root, "call_finished")]


async def test_metrics_take_a_token_and_show_only_its_projects(world):
    await world.finished(await world.ask("Elsewhere.", options="project=hidden"))
    root = await ask(world, COUNT, call("bash", command="cat notes.txt"), "Read.")
    card = await world.card(root)
    waiting = await scrape(world)
    await world.slack.click(card, "Approve")
    await world.finished(root)
    await world.settle()
    done = await scrape(world)
    [spent] = world.query("select sum(input_tokens), sum(usd) from usage where project = 'shop'")

    assert (await Client(world, None).send("GET", "/metrics")).problem[0] == 401
    for key in (("waits", "approval", "shop"), ("runs", "shop", "waiting")):
        assert (waiting[key], done[key]) == (1, 0)
    assert waiting["oldest_wait_seconds", "approval", "shop"] > 0
    assert (done["tokens_total", "input", "shop"], done["cost_usd_total", "shop"]) == pytest.approx(spent)
    assert (done["model_seconds_count", "shop"], done["run_seconds_count", "done", "shop"]) == (3, 1)
    assert done["call_seconds_count", "command", "ok", "shop"] == 2
    assert {("backlog", "slack_outbox"), ("backlog_lag_seconds", "slack_outbox")} < set(done)
    assert "hidden" not in str(done)


async def test_a_token_with_no_projects_reads_all_metrics_and_nothing_else(world):
    client = Client(world, "prometheus")
    shown = await client.get("/metrics")

    assert ('project="shop"' in shown, 'project="hidden"' in shown) == (True, True)
    for request in (("POST", "/v1/runs", {"prompt": "Go."}), ("GET", "/v1/runs")):
        assert (await client.send(*request)).problem[0] == 403


async def test_a_drain_finishes_the_call_in_hand_and_starts_no_other(world):
    thinking = Hold("Thought.")
    busy, idle = await ask(world, calls(HELD, COUNT), "Went on."), await ask(world, thinking)
    await is_held(world, busy)
    await thinking.reached()
    world.service.process.send_signal(signal.SIGTERM)
    await until(lambda: "Handed a run on" in world.service.log)
    late = await ask(world, "Late.")
    await until(lambda: world.query("select 1 from chat_threads where ts = ?", late.ts))
    assert not await world.service.is_ready()
    (world.checkout(busy) / "go").touch()

    assert await world.service.process.wait() == 0
    assert (outcomes(world, busy), world.executions(busy), world.requests(late)) == (["ok"], 0, [])
    assert world.query("select max(claims) from runs where ended_at is null") == [(0,)]
    thinking.release()
    await world.start()
    for root in (busy, idle, late):
        await world.finished(root)
    assert (outcomes(world, busy), world.executions(busy)) == (["ok", "ok"], 1)


async def test_every_line_of_the_log_is_json_and_a_runs_lines_name_it(world):
    lines = [json.loads(line) for line in world.service.log.splitlines()]
    named = {(line["session"], line["run"]) for line in lines if line.get("status") == "done"}

    assert named >= set(world.query("select session_id, id from runs order by created_at limit 2"))
    assert all({"event", "level", "timestamp"} <= set(line) for line in lines)


async def test_a_backup_of_the_live_service_comes_back_and_nothing_happens_twice(world, tmp_path):
    service, file, sleep, thinking = world.service, tmp_path / "smith.zip", sleeper(), Hold(COUNT)
    first = git(world.repository, "rev-parse", "HEAD")
    commit_files(world.repository, {"base.txt": "forced away\n"})
    making = call(
        "bash", command="echo kept > work.txt; (cd $OUTPUT_DIR; echo made > a.txt; ln -s ../../.. up)"
    )
    reading = call("bash", command="cat work.txt base.txt ../inputs/*order.txt $OUTPUT_DIR/a.txt")
    waiting = await ask(world, making, reading, "Read.", files=[world.slack.file("order.txt", b"kettles\n")])
    card = await world.card(waiting)
    running = await ask(world, thinking, call("bash", command=sleep))
    await thinking.reached()
    await world.settle()
    blobs = {path.name: path.read_bytes() for path in service.data.glob("blobs/*")}
    assert (await service.run("backup", str(file)))[0] == 0

    thinking.release()
    later = await ask(world, "After the backup.")
    await world.finished(later)
    await until(sleep.is_running)
    service.process.send_signal(signal.SIGTERM)
    await until(lambda: service.log.count("Another signal stops at once") == 2)
    assert (await service.stop(), sleep.is_running()) == (0, False)
    assert "Calls are cut off" in service.log

    assert "restore overwrites nothing" in (await service.run("restore", str(file)))[2]
    git(world.repository, "reset", "--hard", first)
    git(world.repository, "reflog", "expire", "--expire=now", "--all")
    git(world.repository, "gc", "--prune=now")
    service.data.rename(tmp_path / "lost")
    if world.postgres:
        world.query("drop schema public, dbos cascade")
        world.query("create schema public")
    code, said, errors = await service.run("restore", str(file))
    assert (code, errors) == (0, "")
    assert "may have gone further since: 1. Runs still waiting: 1." in said
    service.config["server"]["drain"] = "0.1s"
    unheard = await ask(world, "After the restore.", deliver=False)
    await world.start()

    await world.slack.click(card, "Approve")
    await world.finished(waiting)
    assert "kept\nforced away\nkettles\nmade" in world.results(waiting)[-1]
    await world.slack.wait_for(running, "may have gone further, so I ended it")
    await world.finished(await world.reply(running, "Carried on."))
    await world.finished(unheard)
    await world.settle()
    assert (world.events(running, "call_started"), len(world.requests(later))) == ([], 1)
    assert world.query("select 1 from chat_threads where ts = ?", later.ts) == []
    assert blobs
    assert blobs == {name: (service.data / "blobs" / name).read_bytes() for name in blobs}
    with zipfile.ZipFile(file) as zipped:
        assert (file.stat().st_mode & 0o777, [n for n in zipped.namelist() if "/up" in n]) == (0o600, [])


async def test_a_drain_ends_when_its_time_is_up(world):
    sleep = sleeper()
    root = await ask(world, call("bash", command=f"echo so far; {sleep}"))
    await until(sleep.is_running)

    assert (await world.service.stop(), sleep.is_running()) == (0, False)
    assert world.service.log.count("Calls are cut off") == 2
    assert world.events(root, "call_finished")[0]["text"].startswith("so far\n[Interrupted: ")
