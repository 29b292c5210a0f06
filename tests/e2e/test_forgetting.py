"""What is deleted or edited in Slack, or forgotten on request, is gone from wherever it had got to."""

import asyncio
import itertools
import json

import pytest
import pytest_asyncio

from tests.e2e.api import Client, with_clients
from tests.e2e.console import LINK, buttons, link_for, visitor_with
from tests.e2e.ports import free_port
from tests.e2e.publishing import fetch, links
from tests.e2e.world import open_world
from tests.minio import KEYS, running_minio
from tests.releases.stored import read_rows
from tests.standins.model import Hold, call
from tests.standins.slack import events
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

_serial = itertools.count(1)


def new_password():
    return f"tulip{next(_serial)}x-marmot"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    port = free_port()
    async with open_world(
        tmp_path_factory.mktemp("forgetting"),
        projects={"shop": {"mode": "auto"}},
        server={"port": port, "public_url": f"http://127.0.0.1:{port}"},
        people={
            "dora": {"slack": "UDORA", "clients": ["doras"]},
            "root": {"operator": True, "clients": ["ci"]},
        },
        **with_clients(
            ci={"projects": ["shop"], "approver": True},
            doras={"projects": ["shop"]},
            peer={"projects": ["shop"], "approver": True},
        ),
    ) as world:
        world.slack.add_user("UDORA", "dora")
        yield world


def holders(world, text):
    """The tables and files that hold it. SQLite's files are read as bytes."""
    tables = [name for name, rows in read_rows(world).items() if text in str(rows)]
    files = (path for node in world.nodes for path in node.data.rglob("*") if path.is_file())
    return tables + [str(path) for path in files if text in path.name or text.encode() in _bytes(path)]


def _bytes(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


async def gone(world, *texts):
    await world.settle()
    work = "select id from erasure_requests union select id from leftovers where id not in ({})"
    cleared = f"select leftover_id from leftovers_cleared group by 1 having count(*) = {len(world.nodes)}"
    await until(lambda: not world.query(work.format(cleared)), "every node to have erased its files")
    assert {text: holders(world, text) for text in texts} == {text: [] for text in texts}


async def sent_next(world, root):
    """What the model is sent with one more request in the thread."""
    asked = await world.ask("Again.", thread=root)
    await world.finished(asked)
    return json.dumps(world.requests(asked)[-1].raw)


async def fork_of(world, root):
    before = set(world.query("select ts from chat_threads"))
    await world.slack.say("!fork", thread=root)
    ((ts,),) = await until(lambda: set(world.query("select ts from chat_threads where ts != ''")) - before)
    await world.slack.wait_for(fork := world.slack.history[root.channel][ts], "Reply in this thread")
    return fork


async def audit(world, session_id):
    code, output, errors = await world.service.run("audit", "--session", session_id)
    assert code == 0, errors
    return [json.loads(line) for line in output.splitlines()]


async def ask_with_password(world):
    """The model repeats it, reads the attached file and hands it to a sub-agent, and the thread is forked."""
    password, key = new_password(), new_password()
    file = world.slack.file("keys.txt", key.encode())
    request = world.script(
        call("bash", command=f"echo {password}; cat ../inputs/{file.id}-keys.txt"),
        call("delegate", role="explore", task=world.script(f"I tried {password}.") + f" Try {password}."),
        f"I logged in with {password}.",
    )
    root = await world.slack.mention(f"{request} Log in with {password} and look around", files=[file])
    await world.finished(root)
    assert key in json.dumps(world.model.requests[-1].raw)
    return root, await fork_of(world, root), password, key


async def test_a_deleted_message_is_gone_with_its_file(world):
    root, fork, password, key = await ask_with_password(world)
    session_id = world.session_id(root)
    visitor = await visitor_with(LINK.search((await world.service.run("login"))[1])[0])
    assert session_id in (await visitor.get(f"/?q={password}")).text

    await world.slack.delete(root)
    later_fork = await fork_of(world, root)

    await gone(world, password, key, "keys.txt")
    assert session_id not in (await visitor.get(f"/?q={password}")).text
    assert "This message was deleted." in (await visitor.get(f"/sessions/{session_id}")).text
    assert world.count(root, "I logged in with [erased].") == 1
    assert password not in str(world.slack.messages())
    for thread in (root, fork, later_fork):
        sent = await sent_next(world, thread)
        assert "I logged in with [erased]." in sent and password not in sent and key not in sent
    (erased,) = (each for each in await audit(world, session_id) if each["kind"] == "erased")
    assert (erased["by"], erased["cause"]) == ("UALICE", "deleted")


async def test_after_an_edit_the_model_reads_the_new_words_even_in_mid_run(world):
    password, hold = new_password(), Hold(lambda request: f"You said: {request.user_texts[0]}")
    request = world.script(hold)
    root = await world.slack.mention(f"{request} Use {password}")
    await hold.reached()

    await world.slack.edit(root, f"<@{world.slack.bot_user}> {request} Use the vault")
    await world.settle()
    hold.release()

    await world.slack.wait_for(root, "Use the vault")
    await gone(world, password)
    assert world.query("select title from sessions where id = ?", world.session_id(root)) == [
        (f"{request} Use the vault",)
    ]


async def test_a_command_that_is_running_finishes_and_the_next_step_lacks_the_words(world):
    password = new_password()
    waiting = call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done; echo finished")
    root = await world.slack.mention(f"{world.script(waiting, 'Over.')} {password}")
    await until(lambda: world.query("select 1 from chat_threads where ts = ?", root.ts))
    await until((world.checkout(root) / "began").exists)

    await world.slack.edit(root, root.text.removesuffix(password))
    await world.settle()
    (world.checkout(root) / "go").touch()

    await world.slack.wait_for(root, "Over.")
    last = world.model.requests[-1]
    assert "finished" in last.tool_results[-1] and password not in json.dumps(last.raw)


async def test_a_card_that_uses_deleted_words_is_withdrawn_and_its_call_never_runs(world):
    password = new_password()
    root = await world.ask(
        call("question", text="Which?"), call("bash", command=f"echo {password} > used"), options="mode=ask"
    )
    await world.slack.wait_for(root, "Which?")
    await world.settle()
    answer = await world.slack.say(f"it is {password}", thread=root)
    card = await world.card(root, password)

    await world.slack.delete(answer)

    await world.finished(root)
    await gone(world, password)
    assert "Not run" in world.results(root)[-1] and not (world.checkout(root) / "used").exists()
    assert password not in card.content and not card.buttons


async def test_a_request_that_came_with_a_merge_goes_with_its_message(world):
    password, sources = new_password(), [await world.ask("One."), await world.ask("Two.")]
    await asyncio.gather(*map(world.finished, sources))
    asked = await world.slack.mention(f"!merge {' '.join(map(world.session_id, sources))} Use {password}")
    await until(lambda: world.query("select 1 from sessions where title = ?", f"Use {password}"))
    await until(lambda: not world.query("select 1 from runs where ended_at is null"))

    await world.slack.delete(asked)

    await gone(world, password)


async def test_a_change_that_overtakes_its_message_counts_and_a_preview_is_none(world):
    password, request = new_password(), world.script("Heard.")
    edited = await world.slack.mention(f"{request} {password}", deliver=False)
    deleted = await world.slack.mention(f"Never mind {password}", deliver=False)
    originals = [*events.posted(world.slack, edited), *events.posted(world.slack, deleted)]

    await world.slack.edit(edited, f"<@{world.slack.bot_user}> {request} https://example.com/")
    await world.slack.delete(deleted)
    await world.finished(edited)
    await world.slack.courier.send_events(originals)
    await world.slack.unfurl(edited)

    await gone(world, password)
    assert world.count(edited, "Heard.") == 1
    assert not world.query("select 1 from chat_threads where ts = ?", deleted.ts)
    assert len(world.query("select 1 from chat_inbox where key like ?", f"%{edited.ts}/changed/%")) == 1


async def test_forget_erases_a_working_thread_once_its_owner_confirms(world):
    word, hold = new_password(), Hold()
    root = await world.ask(
        call("write", path="plan.txt", content=word),
        call("publish", path="plan.txt"),
        call("memory", action="save", scope="personal", text=f"Likes {word}"),
        f"Wrote {word}.",
    )
    await world.finished(root)
    session_id = world.session_id(root)
    link = next(url for each in world.slack.replies(root) for url in links(each) if "/console" not in url)
    assert (await fetch(link)).body == word.encode()
    await world.slack.say("!forget", thread=root)
    outdated = await world.slack.wait_for_ephemeral("UALICE", button="Erase for good")
    await world.reply(root, hold)
    await hold.reached()

    await world.slack.click(outdated, "Erase for good")
    await world.slack.wait_for_ephemeral("UALICE", "has moved on")
    await world.slack.mention("!forget", thread=root, user="UBOB")
    await world.slack.wait_for_ephemeral("UBOB", "Only whoever started this thread")
    await world.slack.mention("!forget", thread=root)
    await world.settle()
    await world.slack.click(world.slack.ephemerals("UALICE")[-1], "Erase for good")

    await gone(world, word, root.request)
    await world.settle()
    assert (await fetch(link)).status == 404
    assert not (world.service.data / "sessions" / session_id).exists()
    posts = [
        each for each in world.slack.replies(root) if each.user == world.slack.bot_user and not each.files
    ]
    assert {each.content for each in posts} == {"[erased]"}
    records = {each["kind"]: each for each in await audit(world, session_id)}
    assert (records["erased"]["by"], records["message"]["actor"]) == ("UALICE", {"id": "UALICE"})


async def test_a_person_is_forgotten_under_all_their_ids_and_others_keep_their_words(world):
    words = [new_password() for _ in range(5)]
    own = await world.slack.mention(words[0], user="UDORA")
    shared = await world.ask("Begun.")
    await asyncio.gather(world.finished(own), world.finished(shared))
    await world.finished(await world.slack.mention(words[1], user="UDORA", thread=shared))
    doras = Client(world, "doras")
    await doras.wait(await doras.post("/v1/runs", prompt=words[2]))
    dora, review = (
        await visitor_with(await link_for(world, "UDORA")),
        f"/sessions/{world.session_id(shared)}/review",
    )
    await dora.post(f"{review}/comments", file="rates.py", first="1", text=words[3])
    await dora.post(review, text=world.script("Reviewed."))
    await world.slack.wait_for(shared, "Reviewed.")
    await dora.post(f"{review}/comments", file="rates.py", first="1", text=words[4])

    assert (await Client(world, "peer").refusal("/v1/people/forget", person="dora", confirm=True))[0] == 403
    assert (
        "2 sessions of theirs" in (await Client(world, "ci").post("/v1/people/forget", person="dora"))["what"]
    )
    code, _, errors = await world.service.run("forget", "--person", "UDORA")
    assert code and "2 sessions of theirs, their messages in 1 other session" in errors
    assert all(holders(world, each) for each in words)
    code, _, errors = await world.service.run("forget", "--person", "UDORA", "--yes")
    assert code == 0, errors

    await gone(world, *words)
    assert shared.request in await sent_next(world, shared)


async def test_the_api_erases_only_when_confirmed_and_only_for_those_entitled(world):
    ci, word = Client(world, "ci"), new_password()
    run = await ci.run(f"It is {word}.")
    path = f"/v1/sessions/{run['session_id']}"

    assert (await Client(world, "doras").refusal(f"{path}/forget", confirm=True))[0] == 403
    assert (await ci.post(f"{path}/forget"))["status"] == "unconfirmed" and holders(world, word)
    assert (await ci.post(f"{path}/forget", confirm=True))["status"] == "erased"

    assert holders(world, word) == [] and (await ci.send("GET", path)).status == 404


async def test_the_console_asks_first_too(world):
    word, visitor = new_password(), await visitor_with(LINK.search((await world.service.run("login"))[1])[0])
    path = await visitor.start(word)
    await visitor.sees(path, "Done.")

    (button,) = buttons((await visitor.say(path, "!forget")).text, "Erase for good")
    assert holders(world, word)
    assert "erasing this thread" in (await visitor.press(button, back=path)).text

    await gone(world, word)
    assert (await visitor.get(path)).status == 404


async def test_a_colleagues_message_goes_from_the_history_and_summary_though_deleted_while_down(world):
    password, other = new_password(), new_password()
    root = await world.slack.say(f"Try {other} first", user="UBOB")
    aside = await world.slack.say(
        f"The password is {password}. " + "And so on. " * 300, user="UBOB", thread=root
    )
    await world.finished(await world.ask("Seen.", thread=root))
    world.model.script("Write the summary now.", f"Bob gave {password.upper()}.")
    await world.slack.say("!compact", thread=root)
    await world.slack.wait_for(root, "Compacted")
    await world.settle()

    doomed = await world.ask("Doomed.")
    await world.finished(doomed)
    await world.service.kill()
    # As if the crash had come just after a confirmation.
    world.query("insert into erasure_requests values ('1', ?, 'UALICE', '[]', 0)", world.session_id(doomed))
    await world.slack.delete(aside, deliver=False)
    await world.slack.edit(root, "Try the vault first", deliver=False)
    await world.start()

    await until(lambda: len(world.events(root, "erased")) == 2, "both changes to be found")
    await gone(world, password, password.upper(), other, doomed.request)
    assert "Try the vault first" in await sent_next(world, root)


async def test_on_postgres_every_node_and_the_bucket_forget_even_one_that_was_down(tmp_path):
    async with (
        running_minio(tmp_path / "minio") as minio,
        open_world(
            tmp_path,
            projects={"shop": {"mode": "auto"}},
            postgres=True,
            variables=KEYS,
            artifacts=minio.settings,
        ) as world,
    ):
        root, fork, password, key = await ask_with_password(world)
        session_id, other = world.session_id(root), world.add_node()
        ((attached,),) = world.query("select id from deposits where owner = ? and kind = 'input'", session_id)
        assert attached in str(minio.keys())
        await world.service.stop()
        await other.start()

        await world.slack.delete(root)
        sent = await sent_next(world, root)
        assert "I logged in with [erased]." in sent and password not in sent and key not in sent
        await world.start()
        await gone(world, password, key, "keys.txt")
        assert attached not in str(minio.keys())

        saved = [each for (each,) in world.query("select id from deposits where owner = ?", session_id)]
        code, _, errors = await world.service.run("forget", "--session", session_id, "--yes")
        assert code == 0, errors
        await gone(world, "I logged in with")
        assert saved and not [each for each in saved if each in str(minio.keys())]
        assert not any((node.data / "sessions" / session_id).exists() for node in world.nodes)
        assert "has been erased" in await sent_next(world, fork)
