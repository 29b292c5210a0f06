"""Real git in the sandbox, fetching from the service."""

import asyncio
import os
import random
import re
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from core.git import origin
from core.git.remote import Remote
from tests.core.workspace.bench import Bench, sh, working_sandbox
from tests.standins.images import base, image_folder, programs, require_tools
from tests.support import git, until


def push(bench, ref, files, start="main"):
    """A colleague's commit on top of `start`, which only `ref` leads to."""
    git(bench.repo, "checkout", "--detach", start)
    commit = bench.commit(files)
    git(bench.repo, "update-ref", ref, commit)
    git(bench.repo, "checkout", "main")
    return commit


async def failure(workspace, command, **how):
    result = await workspace.run(command, 60, **how)
    assert result.exit_code and not result.stop, result.output
    return result.output


def mirror_has(bench, commit):
    return git(bench.data / "mirrors/shop.git", "rev-list", "--objects", commit).startswith(commit)


async def test_a_fetch_sees_new_moved_and_deleted_branches_and_tags(either):
    push(either, "refs/heads/gone", {"gone": ""})
    push(either, "refs/heads/topic", {"topic": "first"})
    async with either.open() as workspace:
        assert await sh(workspace, "git checkout -q topic; git status -sb") == "## topic...origin/topic\n"
        rewritten = push(either, "refs/heads/topic", {"topic": "second"})
        new = push(either, "refs/heads/größe/neu", {"new": ""})
        git(either.repo, "tag", "--annotate", "--message=One", "v1", new)
        git(either.repo, "branch", "-D", "gone")

        assert "(forced update)" in await sh(workspace, "git fetch --all --prune")
        seen = await sh(workspace, "git rev-parse origin/topic origin/größe/neu v1^{}; git tag")
        assert seen.split() == [rewritten, new, new, "v1"]
        assert "gone" not in await sh(workspace, "git branch -r")
        aside = push(either, "refs/tags/aside", {"aside": ""})
        assert await sh(workspace, "git fetch -q --tags; git rev-parse aside") == f"{aside}\n"
        push(either, "refs/heads/topic", {"topic": "third"}, start="topic")
        assert await sh(workspace, "git reset -q --hard @{u} && git pull -q && cat topic") == "third"


async def test_the_listing_is_the_origins_without_its_other_refs(bench):
    git(bench.repo, "tag", "--annotate", "--message=Inner", "inner")
    git(bench.repo, "tag", "--annotate", "--message=Outer", "outer", "inner")
    git(bench.repo, "branch", os.fsdecode(b"caf\xe9"))
    push(bench, "refs/pull/12/head", {"pull": ""})
    git(bench.repo, "checkout", "-b", "trunk")
    expected = subprocess.getoutput(f"git ls-remote --symref {bench.repo} | cksum") + "\n"
    git(bench.repo, "update-ref", "refs/keep-around/private", "HEAD")
    async with bench.open() as workspace:
        await sh(workspace, "git fetch origin pull/12/head")
        assert await sh(workspace, "git ls-remote --symref origin | cksum") == expected
        shown = await sh(workspace, "git remote -v; git remote show origin; git config --list")
        assert "HEAD branch: trunk" in shown and str(bench.repo) not in shown


async def test_pull_requests_come_by_way_of_the_mirror_and_commits_of_forks_do_not(either):
    async with either.open() as workspace:
        await workspace.ready()
        pull = push(either, "refs/pull/12/head", {"a": "12"})
        request = push(either, "refs/merge-requests/3/head", {"a": "3"})
        other, loose = push(either, "refs/pull/13/head", {"a": "13"}), push(either, "refs/x/y", {"a": "y"})
        older = push(either, "refs/heads/topic", {"a": "older"})
        push(either, "refs/heads/topic", {"a": "newer"}, start="topic")
        for command, commit in {
            "git fetch -q origin pull/12/head:pr-12 && git rev-parse pr-12": pull,
            "git fetch -q origin refs/merge-requests/3/head && git rev-parse FETCH_HEAD": request,
            "git fetch -q origin '+refs/pull/*/head:refs/remotes/pr/*' && git rev-parse pr/13": other,
            f"git fetch -q origin {older} && git rev-parse FETCH_HEAD": older,
        }.items():
            assert await sh(workspace, command) == f"{commit}\n"
            assert mirror_has(either, commit)

        push(either, "refs/pull/12/head", {"a": "rewritten"})
        assert await sh(workspace, "git fetch -q origin +pull/12/head:pr-12; git show pr-12:a") == "rewritten"
        assert "couldn't find remote ref" in await failure(workspace, "git fetch origin pull/99/head")
        assert f"of the origin has {loose}" in await failure(workspace, f"git fetch origin {loose}")
        assert await either.workspaces.mirror("shop").lacking([loose]) == [loose]


async def test_a_push_fails_in_one_line_and_leaves_nothing_in_the_mirror(either):
    async with either.open() as workspace:
        own = await sh(workspace, "git checkout -qb fix; git commit -qm Mine --allow-empty; git rev-parse @")
        for command in ("git push", "git push -u origin fix", "git push --force origin HEAD:main"):
            assert await failure(workspace, command) == f"fatal: remote error: {origin.NO_PUSH}\n"
        await sh(workspace, "git fetch")
        assert await either.workspaces.mirror("shop").lacking([own.strip()]) == [own.strip()]


async def test_a_fetch_fails_while_the_origin_is_away(bench):
    async with bench.open() as workspace:
        await workspace.ready()
        bench.repo.rename(away := bench.root / "away")
        for command in ("git fetch", "git ls-remote", "git fetch origin pull/1/head"):
            said = await failure(workspace, command)
            assert "origin/* may be out of date" in said and str(bench.root) not in said
        away.rename(bench.repo)
        await sh(workspace, "git fetch")


async def test_only_the_checkout_and_its_worktrees_have_the_remote(either):
    async with either.open() as workspace:
        own = "git init -q $0 && cd $0 && git remote && git remote add origin /elsewhere && git remote -v"
        for folder in ("nested", "$TMPDIR/other"):
            listed = await sh(workspace, f"sh -c '{own}' {folder}")
            assert listed == "origin\t/elsewhere (fetch)\norigin\t/elsewhere (push)\n"
        head = either.commit({"new": ""})
        tree = "git worktree add -q $TMPDIR/tree && cd $TMPDIR/tree && git fetch -q"
        assert await sh(workspace, f"{tree} && git rev-parse origin/main") == f"{head}\n"


async def test_a_checkout_whose_config_has_no_remote_fetches_too(unconfined):
    unconfined.configure(settings={"server": {"data_dir": unconfined.root / 'da"t\\a [*] é'}})
    async with unconfined.open() as workspace:
        await sh(workspace, r"printf '[core]\nbare = false\n' > .git/config")
    head = unconfined.commit({"new": ""})
    async with unconfined.open() as workspace:
        assert await sh(workspace, "git pull -q origin main; git rev-parse origin/main @") == f"{head}\n" * 2


async def test_a_trial_has_no_way_to_the_origin(bench):
    start = await bench.workspaces.fetch("shop")
    async with bench.open() as workspace:
        url = await sh(workspace, "git config remote.origin.url")
        async with bench.workspaces.open_trial("one", "shop", start, start.commit) as trial:
            assert "Connection refused" in await failure(trial, f"git ls-remote {url}")


async def test_the_advice_for_a_read_only_checkout_works(bench):
    async with bench.open() as workspace:
        await workspace.ready()
        push(bench, "refs/heads/topic", {"a": "branch"})
        push(bench, "refs/pull/12/head", {"a": "pull"})
        advice = origin.advice_on_fetching(await failure(workspace, "git fetch", read_only=True))
        advice = advice.replace("BRANCH", "topic").replace("/N/", "/12/")
        commands = re.findall("`([^`]*ls-remote[^`]*)`", advice)
        for command, content in zip(commands, ("branch", "pull"), strict=True):
            result = await workspace.run(f"git show $({command} | cut -f1):a", 60, read_only=True)
            assert result.ok and result.output.endswith(content), result.output


async def test_a_shallow_origin_can_be_fetched_from(bench):
    bench.commit({"second": ""})
    git(bench.root, "clone", "--bare", "--depth=1", bench.repo.as_uri(), "shallow")
    bench.configure(repo=str(shallow := bench.root / "shallow"))
    async with bench.open() as workspace:
        await workspace.ready()
        head = bench.commit({"third": ""})
        git(shallow, "fetch", "origin", "main:main")
        assert await sh(workspace, "git fetch -q; git rev-parse origin/main") == f"{head}\n"

        push(bench, "refs/heads/old", {"old": "1"}, start=bench.head)
        old = push(bench, "refs/heads/old", {"old": "2"}, start="old")
        git(shallow, "fetch", "--depth=1", "origin", "old:old")
        assert "shallow roots" in (await workspace.run("git fetch", 60)).output
        await sh(workspace, "git fetch --update-shallow")
        assert await sh(workspace, "git log --format=%H origin/old") == f"{old}\n"


async def test_a_sha256_origin_can_be_fetched_from_and_cloned(tmp_path):
    git(tmp_path, "init", "--object-format=sha256", "--initial-branch=main", "repo")
    bench = Bench(tmp_path, working_sandbox())
    async with bench.open() as workspace:
        await workspace.ready()
        head = bench.commit({"large": random.Random(1).randbytes(2_000_000)})
        assert await sh(workspace, "git fetch -q; git rev-parse origin/main") == f"{head}\n"
        clone = "git clone -q --depth=1 $(git config remote.origin.url) /tmp/clone"
        assert await sh(workspace, f"{clone} && git -C /tmp/clone log --format=%H") == f"{head}\n"


async def test_an_images_git_fetches_with_no_helper_programs_and_whatever_the_proxy(bench, tmp_path):
    require_tools()
    proxies = dict.fromkeys(("http_proxy", "ALL_PROXY"), "http://127.0.0.1:9") | {"no_proxy": ""}
    bench.configure(image=image_folder(tmp_path / "image", base(), programs("git")), env=proxies)
    async with bench.open() as workspace:
        await workspace.provide()
        head = bench.commit({"new": ""})
        assert await sh(workspace, "git fetch -q && git rev-parse origin/main") == f"{head}\n"
    await bench.workspaces.close()


async def test_a_branch_tracks_the_one_that_it_was_told_to(unconfined):
    git(clone := unconfined.repo, "update-ref", 'refs/remotes/origin/a"b#c', "HEAD")
    git(clone, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
    git(clone, "checkout", "-b", 'pull"1')
    origin.add_origin(clone / ".git", 'a"b#c', 'pull"1', 'a"b#c')
    assert git(clone, "rev-parse", "--abbrev-ref", "@{u}", "origin/HEAD").split() == ['origin/a"b#c'] * 2


async def test_a_deleted_mirror_is_fetched_again(bench):
    async with bench.open() as workspace:
        await workspace.ready()
        shutil.rmtree(bench.data / "mirrors")
        head = bench.commit({"new": ""})
        assert await sh(workspace, "git ls-remote origin main | cut -f1") == f"{head}\n"


async def test_a_loop_of_fetches_waits_once_its_burst_is_spent(unconfined, monkeypatch):
    monkeypatch.setattr(origin, "CALLS_IN_A_BURST", 2)
    monkeypatch.setattr(origin, "SECONDS_BETWEEN_CALLS", 3600)
    async with unconfined.open() as workspace:
        await workspace.ready()
        calls, list_refs = [], Remote.list_refs
        monkeypatch.setattr(Remote, "list_refs", lambda remote: calls.append(1) or list_refs(remote))
        waits, sleep = [], asyncio.sleep
        monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(seconds))
        loop = asyncio.create_task(workspace.run("while git fetch; do :; done", 60))
        await until(lambda: max(waits, default=0) > 3000)
        assert len(calls) == 2
        loop.cancel()
        await asyncio.wait([loop])


async def test_too_much_at_once_and_an_old_protocol_are_refused_with_the_way_on(unconfined, monkeypatch):
    for number in (1, 2):
        push(unconfined, f"refs/pull/{number}/head", {"a": str(number)})
    async with unconfined.open() as workspace:
        monkeypatch.setattr(origin, "MOST_FETCHED_SINGLY", 1)
        assert "Name those" in await failure(workspace, "git fetch origin 'refs/pull/*:refs/pull/*'")
        assert "git 2.18" in await failure(workspace, "git -c protocol.version=0 fetch")
        assert "only be fetched" in await failure(workspace, "git archive --remote=origin HEAD")
        monkeypatch.setattr(origin, "LARGEST_REQUEST", 50)
        assert "Fetch fewer refs" in await failure(workspace, "git fetch")


def packet(content):
    return b"%04x%b" % (len(content) + 4, content)


def exchange(port, request):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


async def test_without_a_sandbox_it_takes_the_runs_own_address_and_ends_with_the_run(unconfined):
    async with unconfined.open() as workspace:
        url = urlsplit((await sh(workspace, "git config remote.origin.url")).strip())
        assert "no such repository" in await failure(
            workspace, f"git ls-remote git://{url.netloc}/origin.git"
        )
    with pytest.raises(ConnectionRefusedError):
        exchange(url.port, b"")


async def test_malformed_requests_end_their_connection_and_nothing_else(unconfined):
    chance, want = random.Random(7), packet(f"want {unconfined.head}\n".encode())
    parts = [b"0000", b"0001", b"0002", b"0004", b"ffff", b"-001", b"\xff\0", want, packet(b"done")]
    parts += map(packet, (b"want --all", b"ref-prefix \xff", b"deepen x", b"filter tree:0", b"command=x"))
    mirror = origin.Origin(unconfined.workspaces.mirror("shop"), is_confined=True)
    greeting = packet(b"git-upload-pack /origin.git\0host=x\0\0version=2\0")
    for _ in range(25):
        command = packet(chance.choice((b"command=fetch", b"command=ls-refs"))) + b"0001"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(greeting + command + b"".join(chance.choices(parts, k=3)) + b"0000")
            ours.shutdown(socket.SHUT_WR)
            theirs.setblocking(False)
            await mirror.serve(theirs)
            assert ours.recv(14) == packet(b"version 2\n")
