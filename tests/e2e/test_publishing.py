"""What `publish` refuses, and what it does with neither a bucket nor a public address."""

import io
import zipfile

import pytest
import pytest_asyncio

from tests.e2e.publishing import links, open_shelf
from tests.minio import KEYS
from tests.standins.model import call, calls

pytestmark = pytest.mark.asyncio(loop_scope="module")

SECRET = KEYS["AWS_SECRET_ACCESS_KEY"]
CLUTTER = f"""
mkdir -p linked env leaky/deep guarded empty fifo half/private
ln -s notes.txt alias; ln -s ../notes.txt linked/alias; ln -s env door; ln -s /etc/hostname out
echo A=1 | tee .env env/.env.local server.key guarded/plan.txt half/private/a.txt > env/fine.txt
mkfifo fifo/pipe
(head -c 1048570 /dev/zero; printf %s%s {SECRET[:5]} {SECRET[5:]}) > leaky/deep/dump.tmp
echo ghp_{"a1B2" * 9} > token.txt; truncate -s 201MB huge.tmp
printf -- '-----BEGIN RSA PRIVATE %s-----\\n{"MIIE" * 16}\\n' KEY > plain.txt
"""
REFUSALS = {
    "alias": "is a link",
    "door/fine.txt": "leads through one",
    "linked": "linked/alias is a link",
    "out": "outside the checkout",
    "../home": "outside the checkout",
    "../inputs": "outside the checkout",
    ".env": "a kind of file that holds keys",
    "env": "env/.env.local: a kind of file that holds keys",
    "server.key": "a kind of file that holds keys",
    ".git/config": "a kind of file that holds keys",
    "leaky": "leaky/deep/dump.tmp, line 1: one of the service's secrets",
    "token.txt": "a GitHub token",
    "plain.txt": "a private key",
    "huge.tmp": "201 MB, and the limit is 200 MB",
    "guarded": "the operator's rules",
    "half": "half/private/a.txt can't be published like this",
    "empty": "is empty",
    "fifo": "not a regular file",
    "missing": "doesn't exist",
    "art_" + "0" * 20: "has no artifact",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shelf(tmp_path_factory):
    async with open_shelf(tmp_path_factory.mktemp("publishing"), None, public=False) as shelf:
        yield shelf


async def test_each_refusal_says_why_and_asks_nobody(shelf):
    attempts = calls(*(call("publish", path=path) for path in REFUSALS))
    root = await shelf.world.ask(call("bash", command=CLUTTER), attempts, "None.")
    await shelf.world.finished(root)

    results = dict(zip(REFUSALS, shelf.world.results(root)[1:], strict=True))
    assert {path: text for path, text in results.items() if REFUSALS[path] not in text} == {}
    assert shelf.world.events(root, "wait_opened") == []


async def test_a_runs_diff_is_refused_for_the_files_in_it(shelf):
    world = shelf.world
    root = await world.ask(call("bash", command="echo PASSWORD=hunter2hunter2 > .env"), "Wrote it.")
    await world.finished(root)
    [(diff,)] = world.query("select id from artifacts where session_id = ?", world.session_id(root))
    reply = await world.reply(root, call("publish", path=diff), "Tried.")

    await world.finished(reply)
    assert ".env: a kind of file that holds keys" in world.results(reply)[-1]

    await world.finished(await world.reply(root, call("bash", command="mv .env plain.txt"), "Renamed it."))
    latest = "select id from artifacts where session_id = ? order by created_at desc"
    reply = await world.reply(
        root, call("publish", path=world.query(latest, world.session_id(root))[0][0]), "Tried."
    )
    await world.finished(reply)
    assert ".env: a kind of file that holds keys" in world.results(reply)[-1]


async def test_a_file_that_changed_after_its_card_is_not_published(shelf):
    root, approval = await shelf.offer("echo one > a.txt", "a.txt")
    (shelf.world.checkout(root) / "a.txt").write_text("two\n")
    await shelf.world.slack.click(approval, "Approve")
    await shelf.world.finished(root)

    assert "changed after this was agreed to" in shelf.world.results(root)[-1]
    assert shelf.world.events(root, "artifact_changed") == []


@pytest.mark.parametrize("typed", ["“My Notes.txt”", "My Notes.txt", "."])
async def test_the_command_attaches_the_file_where_a_link_would_help_nobody(shelf, typed):
    world, slack = shelf.world, shelf.world.slack
    root = await world.ask(call("bash", command="echo hi > 'My Notes.txt'"), "Made.")
    await world.finished(root)
    await slack.say(f"!publish {typed}", thread=root)
    await slack.click(await world.card(root, "with no link, because server.public_url isn't set"), "Approve")
    card = await slack.wait_for(root, "It has no link, because server.public_url")

    (file,) = [file for message in slack.replies(root) for file in message.files]
    assert (links(card), card.buttons) == ([], [])
    if typed == ".":
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            assert archive.namelist() == [".gitignore", "AGENTS.md", "My Notes.txt", "notes.txt", "rates.py"]
    else:
        assert (file.name, file.data) == ("My Notes.txt", b"hi\n")


async def test_a_private_thread_s_artifacts_are_listed_to_nobody_else(shelf):
    world, slack = shelf.world, shelf.world.slack
    for name, channel in {"salaries": slack.dm("UBOB"), "lunch": "CGENERAL"}.items():
        make = call("bash", command=f"echo 1 > $OUTPUT_DIR/{name}.csv")
        await world.finished(await world.ask(make, "Made.", user="UBOB", channel=channel))
    for user in ("UBOB", "UCAROL", "UGUEST"):
        await slack.slash("artifacts", user=user)

    assert "salaries.csv" in (await slack.wait_for_ephemeral("UBOB", "lunch.csv")).content
    assert "salaries.csv" not in (await slack.wait_for_ephemeral("UCAROL", "lunch.csv")).content
    await slack.wait_for_ephemeral("UGUEST", "There are no artifacts here")
