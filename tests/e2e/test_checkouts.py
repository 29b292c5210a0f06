"""Each thread has its own checkout, and nothing beyond it."""

import asyncio
import shutil

import pytest
import pytest_asyncio

from core.sessions.history import History
from core.sessions.rebuild_mark import RebuildMark
from core.workspace.session_lock import SessionLock
from tests.e2e.console import link_for, visitor_with
from tests.e2e.world import open_world
from tests.standins.model import Hold, call, calls
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkouts")
    projects = {"shop": {"channels": ["#general"]}, "gone": {"repo": str(folder / "nowhere")}}
    async with open_world(folder, projects=projects) as world:
        yield world


async def test_ten_threads_edit_one_file_and_each_sees_only_its_own_change(world):
    def steps(number):
        return call("edit", path="rates.py", old="100", new=str(number)), call(
            "bash", command="git diff -U0 | grep '^[+-]F'"
        )

    roots = await asyncio.gather(*(world.ask(*steps(number), f"Now {number}.") for number in range(10)))

    for number, root in enumerate(roots):
        answer = await world.slack.wait_for(root, f"Now {number}.")
        assert "1 file changed\nrates.py +1 −1" in answer.content
        assert world.results(root)[-1] == f"-FREE_FROM = 100\n+FREE_FROM = {number}\n[Exit code 0.]"


async def test_a_new_thread_starts_from_the_latest_commit_of_the_branch_it_names(world):
    commit_files(world.repository, {"fresh.txt": "on main\n"})
    git(world.repository, "branch", "release/1", "HEAD~1")
    on_main = await world.ask(call("glob", pattern="*.txt"), "Listed.")
    on_branch = await world.ask(call("glob", pattern="*.txt"), "Listed.", options="branch=release/1")
    unknown = await world.ask("Never.", options="branch=nope")

    await world.finished(on_main)
    await world.finished(on_branch)
    assert ["fresh.txt" in world.results(root)[0] for root in (on_main, on_branch)] == [True, False]
    await world.slack.wait_for_ephemeral("UALICE", "shop has no branch 'nope'")
    assert not world.query("select 1 from chat_threads where ts = ?", unknown.ts)


async def test_an_unreachable_repository_fails_only_its_own_runs(world):
    root = await world.ask("Never.", options="project=gone")

    failure = await world.slack.wait_for(root, "I couldn't finish.")
    assert "gone" in failure.content
    assert world.requests(root) == []


async def test_a_vanished_checkout_is_rebuilt_from_the_snapshot(world):
    root = await world.ask(
        call("bash", command="echo more >> notes.txt; echo new > new.txt; echo x > a.tmp"), "Changed."
    )
    await world.finished(root)
    shutil.rmtree(world.checkout(root))
    reply = await world.reply(root, call("bash", command="cat notes.txt new.txt; ls *.tmp"), "Still there.")

    await world.finished(reply)
    # Only a node that may have to hand over saves ignored files while the checkout is in use.
    ignored, told = (
        ("a.tmp", "ignored files are back") if world.postgres else ("ls: cannot", "Ignored files, such as")
    )
    assert world.results(reply)[-1].startswith(f"first\nmore\nnew\n{ignored}")
    assert "rebuilt it from its last snapshot" in world.requests(reply)[0].user_texts[-1]
    assert world.count(root, told) == 1


async def test_a_rebuild_names_the_steps_whose_changes_were_lost(world):
    thinking = Hold("Carried on.")
    root = await world.ask(call("write", path="unsaved.txt", content="x"), thinking)
    await thinking.reached()
    await world.service.kill()
    shutil.rmtree(world.checkout(root))
    thinking.release()
    await world.start()

    assert "unsaved.txt" in (await world.slack.wait_for(root, "rebuilt it")).content
    assert "changed" not in (await world.slack.wait_for(root, "Carried on.")).content


async def test_a_rebuild_that_a_crash_left_unannounced_is_announced_once(world):
    await world.finished(root := await world.ask(call("write", path="new.txt", content="x"), "Written."))
    checkout = world.checkout(root)
    made = checkout.rename(checkout.with_name("made"))
    RebuildMark(SessionLock(world.service.data), world.session_id(root), History()).begin()
    made.rename(checkout)

    for _ in range(2):
        await world.finished(reply := await world.reply(root, call("bash", command="cat new.txt"), "Read."))
        assert (world.results(reply)[-1][0], world.count(root, "rebuilt it")) == ("x", 1)


async def test_a_rebuild_says_so_when_the_snapshot_is_gone_too(world):
    root = await world.ask(call("write", path="new.txt", content="x"), "Written.")
    await world.finished(root)
    shutil.rmtree(world.checkout(root).parent)
    reply = await world.reply(root, call("write", path="other.txt", content="y"), "Again.")

    await world.finished(reply)
    assert world.count(root, "all of this thread's earlier changes are lost") == 1
    assert "1 file changed\nother.txt" in (await world.slack.wait_for(root, "Again.")).content


async def test_the_agent_reaches_nothing_of_the_service(world):
    neighbour = await world.ask(call("write", path="theirs.txt", content="PRIVATE-NEIGHBOUR"), "Written.")
    await world.finished(neighbour)
    outside = world.service.folder / "outside.txt"
    outside.write_text("PRIVATE-OUTSIDE")
    database, theirs = world.service.data / "threadsmith.db", world.checkout(neighbour) / "theirs.txt"
    paths = [
        outside,
        database,
        theirs,
        "../../../../outside.txt",
        "link",
        f"../../{world.session_id(neighbour)}/checkout/theirs.txt",
    ]
    port = world.service.url.rpartition(":")[2]
    root = await world.ask(
        call("bash", command=f"ln -s {outside} link; cat {' '.join(map(str, paths))}"),
        call("bash", command="env; cat /proc/*/environ | tr '\\0' '\\n'"),
        call("bash", command=f"echo > /dev/tcp/127.0.0.1/{port} && echo CONNECTED"),
        calls(*(call("read", path=str(path)) for path in paths), call("search", pattern="PRIVATE")),
        "Found nothing.",
    )

    await world.finished(root)
    seen = "\n".join(world.results(root))
    assert ("PATH=" in seen, "Connection refused" in seen) == (True, True)
    assert [word for word in ("PRIVATE-", "SQLite", "MODEL_KEY", "SLACK_", "CONNECTED") if word in seen] == []


async def test_a_planted_hook_or_filter_never_runs_on_the_host(world):
    proof = world.service.folder / "ran-on-the-host"
    plant = f"""
        mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {proof}; cat\\n' > .git/evil; chmod +x .git/evil
        for h in post-checkout post-index-change reference-transaction; do cp .git/evil .git/hooks/$h; done
        git config filter.evil.clean 'touch {proof}; cat'; git config core.fsmonitor 'touch {proof}; false'
        echo '* filter=evil' > .gitattributes; echo changed >> notes.txt
    """
    root = await world.ask(call("bash", command=plant), call("search", pattern="changed"), "Planted.")

    assert "notes.txt" in (await world.slack.wait_for(root, "Planted.")).content
    assert not proof.exists()


async def test_the_first_model_request_does_not_wait_for_the_checkout(world):
    gate, slow = world.service.folder / "gate", world.service.folder / "bin" / "bwrap"
    slow.parent.mkdir()
    slow.write_text(
        f'#!/bin/sh\nwhile [ -e {gate} ]; do sleep 0.05; done\nexec {shutil.which("bwrap")} "$@"\n'
    )
    slow.chmod(0o755)
    await world.service.stop()
    world.service.variables["PATH"] = f"{slow.parent}:{world.service.environment['PATH']}"
    await world.start()
    gate.touch()
    thinking = Hold(call("read", path="rates.py"))
    root = await world.ask(thinking, "Read.")

    await thinking.reached()
    assert not world.checkout(root).exists()
    gate.unlink()
    thinking.release()
    await world.finished(root)
    assert "FREE_FROM" in world.results(root)[0]


async def test_new_runs_are_refused_when_the_disk_is_low_and_nothing_can_make_way(world):
    await world.finished(earlier := await world.ask("Hello."))
    alice = await visitor_with(await link_for(world, "UALICE"))
    review = f"/sessions/{world.session_id(earlier)}/review"
    await alice.post(f"{review}/comments", file="rates.py", first="1", text="Too high")
    await world.service.stop()
    world.service.config["limits"] = {"min_free_disk": "1000 PB"}
    await world.start()
    await until(lambda: not list(world.service.data.glob("sessions/*/checkout")), "all to have made way")
    root = await world.ask("Never.")

    await world.slack.wait_for_ephemeral("UALICE", "disk is almost full")
    assert world.requests(root) == []
    # A review is refused only after its draft has been taken for sending.
    alice.url = world.service.url
    assert "disk is almost full" in (await alice.post(review)).text
    assert world.query("select text from draft_comments") == [("Too high",)]
