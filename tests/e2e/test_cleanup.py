"""Cleanup. Time passes by ageing rows in the database."""

from zipfile import ZipFile

import pytest
import pytest_asyncio

from tests.e2e.world import COUNT, holding, open_world
from tests.standins.model import Hold, call
from tests.support import git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

DAY = 86400
ASIDE = """
    git checkout -qb idea; echo idea > idea.txt; git add .; git commit -qm 'An idea'; git tag v-idea
    git checkout -q main; echo stashed >> notes.txt; echo untracked > stashed.txt; git stash -qu
    echo results.csv >> .git/info/exclude; echo 1,2 > results.csv
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    server = {"public_url": "http://127.0.0.1:9"}
    folder, limits = tmp_path_factory.mktemp("cleanup"), {"kept_size": "1 MB"}
    async with open_world(folder, server=server, limits=limits) as world:
        yield world


def age(world, root, days):
    world.query(
        "update sessions set active_at = active_at - ? where id = ?", days * DAY, world.session_id(root)
    )


async def edited(world):
    root = await world.ask(call("edit", path="rates.py", old="100", new="80"), "Edited.")
    await world.finished(root)
    await world.settle()
    return root


async def worked(world, command):
    await world.finished(root := await world.ask(call("bash", command=command), "Worked."))
    await world.settle()
    return root


def age_notice(world, root, days):
    key = f"cleanup/{world.session_id(root)}/%"
    world.query("update chat_outbox set attempted_at = attempted_at - ? where key like ?", days * DAY, key)


async def cleanup(world, *options):
    code, output, errors = await world.service.run("cleanup", *options)
    assert (code, errors) == (0, "")
    return output.splitlines()


async def test_an_idle_checkout_is_saved_and_removed_and_a_reply_brings_it_back(world):
    idle, fresh, thinking = await edited(world), await edited(world), Hold()
    waiting = await world.ask(COUNT, options="mode=edit")
    working = await world.ask(call("read", path="rates.py"), thinking)
    await world.card(waiting)
    await thinking.reached()
    await world.settle()
    (world.checkout(idle) / "untracked.txt").write_text("never snapshotted\n")
    for root, days in ((idle, 8), (waiting, 100), (working, 100)):
        age(world, root, days)
    world.query("delete from search_purges")
    world.query("insert into search_purges values ('asked', 0)")

    assert await cleanup(world, "--dry-run") == [f"Would remove checkout of {world.session_id(idle)} (idle)"]
    assert world.checkout(idle).exists() and world.query("select id from search_purges")
    assert await cleanup(world) == [f"Removed checkout of {world.session_id(idle)} (idle)"]
    assert world.query("select id from search_purges") == []
    assert [world.checkout(root).exists() for root in (idle, fresh, working)] == [False, True, True]
    assert list((world.service.data / "trash").iterdir()) == []

    thinking.release()
    await world.slack.click(await world.card(waiting), "Approve")
    reply = await world.reply(idle, call("bash", command="cat rates.py untracked.txt"), "All there.")
    for message in (reply, waiting, working):
        await world.finished(message)
    assert world.results(reply)[-1] == "FREE_FROM = 80\nnever snapshotted\n[Exit code 0.]"
    assert world.count(idle, "was put away while idle") == 1


async def test_idle_cleanup_keeps_all_but_what_can_be_made_again_and_warns_above_a_size(world, tmp_path):
    made = "mkdir -p node_modules/a; echo node_modules >> .git/info/exclude; touch node_modules/a/a.js"
    staged = "echo staged >> rates.py; git add rates.py; echo unstaged >> rates.py; echo mine > ~/notes"
    idle = await worked(world, f"{ASIDE} {made}; {staged}")
    large = await worked(world, "head -c 2000000 /dev/urandom > large.tmp; echo small > small.tmp")
    await world.slack.click(await world.slack.wait_for(idle, button="Undo"), "Undo")
    undone = await world.slack.wait_for(idle, "Undone", button="Redo")
    await world.finished(await world.reply(idle, call("bash", command="echo 3,4 >> results.csv"), "More."))
    for root in (idle, large):
        age(world, root, 8)

    assert await cleanup(world) == [f"Removed checkout of {world.session_id(idle)} (idle)"]
    assert await cleanup(world) == ["There is nothing to remove."]
    backup = tmp_path / "smith.zip"
    assert (await world.service.run("backup", str(backup)))[0] == 0
    kept = world.query(
        "select id from deposits where kind = 'kept' and expires_at is null and owner = ?",
        world.session_id(idle),
    )
    with ZipFile(backup) as zipped:
        assert kept and {f"blobs/{key}" for (key,) in kept} <= set(zipped.namelist())
    await world.crash()
    warning = await world.slack.wait_for(large, "Reply within 3 days")
    assert ("large.tmp" in warning.content, warning.pings) == (True, {"UALICE"})
    await world.slack.click(undone, "Redo")
    await world.slack.wait_for(idle, "Redone")
    look = "git stash pop -q; git log -1 --format=%s v-idea; git branch; cat results.csv ~/notes; ls"
    await world.finished(reply := await world.reply(idle, call("bash", command=look), "All there."))
    assert world.results(reply)[-1].startswith(
        "An idea\n  idea\n* main\n1,2\n3,4\nmine\nAGENTS.md\nnotes.txt\nrates.py\nresults.csv\nstashed.txt\n"
    )
    assert (world.checkout(idle) / "rates.py").read_text().endswith("staged\nunstaged\n")

    age_notice(world, large, 3)
    assert await cleanup(world) == [f"Removed checkout of {world.session_id(large)} (idle)"]
    await world.finished(reply := await world.reply(large, call("bash", command="cat *.tmp"), "Back."))
    assert world.results(reply)[-1].startswith("small\n[")
    assert world.count(large, "Nor is some or all of: large.tmp") == 1


async def test_retention_deletes_unpushed_work_only_once_its_patches_are_in_the_thread(world, tmp_path):
    change = "printf '\\0\\1' > logo.bin; git add .; git commit -qm Logo; echo loose >> rates.py"
    plain = await worked(world, change)
    aside = await worked(world, f"{ASIDE} echo key = gh''p_{'a1B2' * 9} > key.txt")
    refused = await worked(world, "echo 1 > refused.txt")
    roots = {world.session_id(root): root for root in (plain, aside, refused)}
    for root in roots.values():
        age(world, root, 91)
    world.slack.fail("files.completeUploadExternal", "not_in_channel", when=holding(refused.ts))

    assert not [line for line in await cleanup(world) if "Removed session" in line]
    await world.crash()
    await world.settle()
    await cleanup(world)
    # The restarted service may be the one to do it.
    await until(
        lambda: (
            [bool(world.query("select 1 from sessions where id = ?", s)) for s in roots]
            == [False, True, True]
        )
    )

    def patches(root):
        return {file.name: file.data for each in world.slack.replies(root) for file in each.files}

    git(tmp_path, "clone", world.repository, clone := tmp_path / "clone")
    for name, content in {**patches(aside), "plain": patches(plain)["change.patch"]}.items():
        (tmp_path / name).write_bytes(content)
        git(clone, "am" if name == "plain" else "apply", tmp_path / name)
    assert git(clone, "log", "-2", "--format=%s") == "Uncommitted work\nLogo"
    assert {path.name: path.read_text() for path in clone.glob("[!.A]*")} == {
        "logo.bin": "\0\1",
        "rates.py": "FREE_FROM = 100\nloose\n",
        "notes.txt": "first\nstashed\n",
        "stashed.txt": "untracked\n",
        "idea.txt": "idea\n",
        "key.txt": "key = ghp_••••\n",
    }
    told = (await world.slack.wait_for(aside, "Reply within 14 days")).content
    assert ("key.txt, line 1" in told, "results.csv" in told) == (True, True)

    for root in (aside, refused):
        age_notice(world, root, 14)
    ids = list(roots)
    assert [line for line in await cleanup(world) if "session" in line] == [f"Removed session {ids[1]}"]
    world.query("update events set at = at - ? where session_id = ?", 90 * DAY, ids[2])
    assert f"Removed session {ids[2]} (with unpushed work that no thread took)" in await cleanup(world)


async def test_the_owner_of_a_session_with_no_thread_is_told_in_person(world):
    session = world.session_id(root := await edited(world))
    age(world, root, 91)
    world.query("delete from chat_threads where session_id = ?", session)
    await cleanup(world)
    await world.crash()

    told = await until(
        lambda: world.query("select payload from chat_outbox where key like ?", f"cleanup/{session}/%")
    )
    assert ("UALICE" in str(told), "rates.py" in str(told)) == (True, False)
    assert world.query("select count(*) from sessions where id = ?", session) == [(1,)]
    await world.settle()


async def test_old_sessions_and_old_rows_go_and_a_mention_starts_afresh(world):
    # An ignored file that no command names is what a build leaves, and holds nothing up.
    old, kept = await worked(world, "touch built.t''mp"), await edited(world)
    session, folder = world.session_id(old), world.checkout(old).parent
    age(world, old, 91)
    world.query("update chat_inbox set received_at = received_at - ?", 15 * DAY)
    world.query("update chat_outbox set due_since = due_since - ?", 15 * DAY)

    removed = [line.partition(":")[0] for line in await cleanup(world) if "saved work" not in line]
    assert removed[1:] == [f"Removed {kind}" for kind in (f"session {session}", "inbox rows", "outbox rows")]
    assert (folder.exists(), world.checkout(kept).exists()) == (False, True)
    assert world.query("select count(*) from events where session_id = ?", session) == [(0,)]
    again = await world.ask("A new session.", thread=old)
    await world.finished(again)
    assert len(world.requests(again)[0].messages) == 1


async def test_an_expired_artifact_is_deleted_and_a_live_link_keeps_its_session(world):
    root = await world.ask(call("publish", path="rates.py"), "Published.")
    await world.slack.click(await world.card(root), "Approve")
    card = await world.slack.wait_for(root, button="Revoke")
    await world.finished(root)
    [(artifact,)] = world.query("select id from artifacts where session_id = ?", world.session_id(root))
    age(world, root, 91)

    assert f"Removed session {world.session_id(root)}" not in await cleanup(world)
    age(world, root, -91)
    world.query("update artifacts set expires_at = 1, link_expires_at = 1 where id = ?", artifact)
    assert await cleanup(world) == [f"Removed expired artifact {artifact}: 'rates.py', 16 bytes"]
    await until(lambda: "Expired" in card.content, "the card to say so")
    assert list(world.service.data.rglob(artifact)) == []


async def test_when_the_disk_is_low_the_service_puts_away_checkouts_that_are_not_in_use(world):
    root = await edited(world)
    await world.service.stop()
    world.service.config["limits"] = {"min_free_disk": "1000 PB"}
    await world.start()

    await until(lambda: not world.checkout(root).exists())
    assert len(world.events(root, "checkout_put_away")) == 1


async def test_a_project_that_left_the_config_is_named_and_its_checkouts_still_go(tmp_path):
    async with open_world(tmp_path) as world:
        root = await edited(world)
        await world.service.stop()
        world.service.config["projects"] = {"other": world.service.config["projects"]["shop"]}
        age(world, root, 8)
        await world.start()
        await world.slack.say("!diff", thread=root, user="UBOB")

        await world.slack.wait_for_ephemeral("UBOB", "no longer configured")
        await until(lambda: not world.checkout(root).exists())

        # Nobody can tell any more who may read its code, so only its owner gets any of it.
        session = world.session_id(root)
        age(world, root, 91)
        await world.crash()
        direct = await world.slack.wait_for_message(world.slack.dm("UALICE"), "Moved here")
        await world.slack.wait_for(direct, "Attached: change.patch")
        await world.settle()
        assert f"Removed session {session}" in await cleanup(world)
        files = [[f.name for each in world.slack.replies(r) for f in each.files] for r in (root, direct)]
        assert files == [[], ["change.patch"]]
