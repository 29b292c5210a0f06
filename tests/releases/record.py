"""Has a release write the data that `test_releases.py` opens: `python -m tests.releases.record COMMIT`.

Run it once for each release, and commit the new folder. It is named after the release's last migration.
"""

import argparse
import asyncio
import copy
import json
import math
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.e2e.publishing import links
from tests.e2e.world import holding, open_world
from tests.postgres import program
from tests.releases.stored import dump_slack, open_tables, read_rows
from tests.standins.model import call
from tests.support import commit_files, git, until

HERE = Path(__file__).parent
FOR_EVER = "36500d"
SETTINGS = {
    "server": {"public_url": "https://smith.example.com"},
    "limits": dict.fromkeys(("approval_ttl", "idle_checkout", "session_retention"), FOR_EVER),
    "artifacts": {"retention": FOR_EVER},
    "projects": {
        "shop": {"repo": "../origin", "mode": "edit", "channels": ["CGENERAL"]},
        "depot": {"repo": "../depot", "mode": "auto"},
    },
}
EDIT = call("edit", path="rates.py", old="100", new="80")
PUSH = call("pull_request", title="Work", body="All of it.")


def bash(command):
    return call("bash", command=command)


def owed(world, table):
    return [row for row in read_rows(world)[table].values() if row["status"] in ("pending", "sending")]


async def settle(world):
    def is_settled():
        rows = read_rows(world)
        is_behind = any(
            each["cursor"] < rows["sessions"][key]["last_seq"] for key, each in rows["chat_threads"].items()
        )
        return not (is_behind or owed(world, "chat_inbox") or owed(world, "chat_outbox"))

    await until(is_settled, "the inbox and outbox to empty")


async def turn(world, request, *steps, thread=None):
    """The last step is the answer. Returns the thread."""
    world.model.script(request.removeprefix("project=depot "), *steps)
    asked = await world.slack.mention(request, thread=thread)
    await world.slack.wait_for(thread or asked, steps[-1], timeout=60)
    await settle(world)
    return thread or asked


async def until_card(world, request, *steps):
    world.model.script(request, *steps)
    root = await world.slack.mention(request)
    return root, await world.card(root)


async def push_and_merge(world, depot):
    """Leaves one thread with work on top of a push, and one with a merge that it hasn't pushed."""
    pushed = await turn(world, "project=depot Add a.", bash("echo one > a.txt"), PUSH, "Added a.")
    await turn(world, "Add b.", bash("echo two > b.txt"), "Added b.", thread=pushed)
    await turn(world, "Add c.", bash("echo three > c.txt"), "Added c.", thread=pushed)
    merged = await turn(world, "project=depot Keep a file.", bash("touch kept.tmp"), PUSH, "Kept it.")
    commit_files(depot, {".gitignore": "*.tmp\n"})
    await turn(world, "Catch up.", call("catch_up"), "Caught up.", thread=merged)


async def work(world, depot):
    """Returns the published link."""
    slack = world.slack
    await push_and_merge(world, depot)
    await turn(world, "Lower the limit.", EDIT, "Lowered.")

    steps = bash("touch first"), call("publish", path="notes.txt"), "Published."
    root, card = await until_card(world, "Publish the notes.", *steps)
    await slack.click(card, "Approve for this thread")
    await slack.click(await world.card(root, "notes.txt"), "Approve")
    await slack.wait_for(root, "Published.")
    link = links(await slack.wait_for(root, button="Revoke"))[0]

    await until_card(world, "Edit, then show it.", EDIT, bash("cat rates.py"))
    await slack.slash('cron add "0 0 29 2 *" Count the leap days.')
    # Earlier releases saved it at once.
    if "Save" in (offer := await slack.wait_for_ephemeral("UALICE", "leap days")).buttons:
        await slack.click(offer, "Save")
    await until(lambda: read_rows(world)["schedules"], "the schedule")
    await settle(world)

    slack.fail("chat.postMessage", 429, times=math.inf, when=holding("This was never sent."))
    world.model.script("Answer late.", "This was never sent.")
    await slack.mention("Answer late.")
    await until(lambda: sum(holding("This was never sent.")(each.args) for each in slack.calls) > 1)
    slack.fail("users.info", 429, times=math.inf, when=holding("UCAROL"))
    await slack.mention("This was never read.", user="UCAROL")
    await until(lambda: any(holding("UCAROL")(each.args) for each in slack.calls))
    assert await world.service.stop() == 0
    assert owed(world, "chat_inbox") and "This was never sent." in str(owed(world, "chat_outbox"))
    return link


def dump_postgres(world):
    """As plain statements, without what only this version's own client or server understands."""
    with open_tables(world) as (connection, tables):
        connection.execute(tables["nodes"].update().values(host="old-host"))
    command = [program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", world.postgres.url()]
    dumped = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(--|SET \w+ = |\\(un)?restrict ).*\n", "", dumped)


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(".sample") else member


async def record(kind, command, folder, target):
    commit_files(folder / "depot", {"stock.txt": "full\n"})
    async with open_world(folder, started=False, postgres=kind == "postgres") as world:
        world.service.command = command
        for name, table in copy.deepcopy(SETTINGS).items():
            world.service.config[name] = world.service.config.get(name, {}) | table
        await world.start()
        link = await work(world, folder / "depot")
        kept = ["origin", "depot", "service/data"]
        if world.postgres:
            (folder / "database.sql").write_text(dump_postgres(world))
            kept.append("database.sql")
        else:
            code, _, errors = await world.service.run("backup", str(target / "backup.zip"))
            assert code == 0, errors
            (target / "backup.zip").chmod(0o644)
    with tarfile.open(target / f"{kind}.tar.gz", "w:gz") as archive:
        for name in kept:
            archive.add(folder / name, name, filter=anonymous)
    facts = {"written_at": time.time(), "settings": SETTINGS, "link": link, "slack": dump_slack(world.slack)}
    (target / f"{kind}.json").write_text(json.dumps(facts, ensure_ascii=False) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--python", default=sys.executable, help="one that has that release's libraries")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        source.mkdir()
        packed = subprocess.check_output(["git", "archive", given.commit], cwd=HERE.parents[1])
        subprocess.run(["tar", "-x"], input=packed, cwd=source, check=True)
        target = HERE / max(path.name[:4] for path in source.glob("storage/migrations/versions/[0-9]*.py"))
        target.mkdir()
        (target / "commit").write_text(git(HERE, "rev-parse", given.commit) + "\n")
        start = f"import sys; sys.path.insert(0, {str(source)!r}); from bot.cli.main import main; main()"
        for kind in ("sqlite", "postgres"):
            asyncio.run(record(kind, [given.python, "-c", start], Path(scratch, kind), target))


if __name__ == "__main__":
    main()
