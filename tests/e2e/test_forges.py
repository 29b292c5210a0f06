"""GitHub and GitLab against their stand-ins, and a repository with no forge."""

import asyncio
import shutil

import pytest
import pytest_asyncio

from tests.core.git.test_linked_content import add_module
from tests.e2e.test_schedules import add, fire, outcomes
from tests.e2e.world import open_world
from tests.standins.github import GitHubStandin
from tests.standins.gitlab import GitLabStandin
from tests.standins.model import call
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

EDIT = call("edit", path="rates.py", old="100", new="80")
OPEN = call("pull_request", title="Lower the limit", body="For @acme/all.\n/merge")
RATE = {"name": "rate", "run": "grep -v 70 rates.py"}
QUORUM = {"tool": "pull_request", "action": "ask", "approvers": ["UALICE", "UBOB", "UCAROL"], "approvals": 2}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forges")
    async with (
        open_world(folder, started=False) as world,
        GitHubStandin(folder / "hub", world.repository) as hub,
        GitLabStandin(folder / "lab", world.repository) as lab,
    ):
        commit_files(folder / "parts", {".gitignore": "*.tmp\n", ".gitattributes": "*.bin filter=lfs\n"})
        app = {"app_id": hub.app_id, "app_key_env": "APP_KEY"}
        token = {"kind": "gitlab", "token_env": "LAB_TOKEN"}
        world.service.config["projects"] |= {
            "hub": {"repo": hub.git_url, "mode": "auto", "forge": app},
            "lab": {"repo": lab.git_url, "mode": "auto", "forge": token},
            "pat": {
                "repo": hub.git_url,
                "forge": {"token_env": "HUB_TOKEN"},
                "checks": [RATE],
                "rework_rounds": 0,
            },
            "bank": {"repo": str(world.repository), "self_approval": False, "rules": [QUORUM]},
            "parts": {"repo": str(folder / "parts"), "mode": "auto"},
        }
        world.service.variables |= {
            "APP_KEY": hub.private_key,
            "LAB_TOKEN": lab.token,
            "HUB_TOKEN": hub.token,
        }
        world.forges = {"hub": hub, "lab": lab}
        await world.start()
        yield world


async def run_now(world, schedule, firings):
    await world.cron(f"run {schedule}", "CGENERAL")
    await until(lambda: outcomes(world, schedule) == ["done"] * firings, "the firing to end")


async def crash_at(world, pause):
    await asyncio.wait_for(pause.reached.wait(), 60)
    await world.crash()


@pytest.mark.parametrize("name", ["hub", "lab"])
async def test_a_draft_is_opened_updated_reviewed_and_its_ci_read(world, name):
    forge = world.forges[name]
    forge.log = b"noise\n" * 9000 + b"\x1b[31mFAILED test_rates\x1b[0m\n"
    remark = {"path": "rates.py", "line": 1, "body": "Why?\n/close"}
    root = await world.ask(
        EDIT,
        OPEN,
        call("write", path="more.txt", content="more\n"),
        call("pull_request", title="Add more", body="Now with more."),
        call("forge", action="review", body="Fine.", comments=[remark]),
        *(call("forge", action=action) for action in ("review_comments", "ci")),
        call("forge", action="log", job=77),
        call("forge", action="issue"),
        *(call("forge", action=action, number=900) for action in ("issue", "issue_comments")),
        "Done.",
        options=f"project={name}",
    )
    await world.slack.wait_for(root, "Done.", timeout=60)
    (pull,), read = forge.pulls, str(world.results(root))

    assert git(forge.bare, "log", "--format=%s", f"main..{pull['head']}") == "Add more\nLower the limit"
    assert "**Not verified**" in pull["body"]
    assert pull["draft"] and "Now with more." in pull["body"]
    assert all(
        text in read for text in ("(rates.py:1)", "(job=77)", "FAILED test_rates", "Earlier text: offset")
    )
    listing, issue, comments = map(str, world.results(root)[-3:])
    assert "#900 Broken" in listing and "Lower" not in listing
    assert "> It is wrong." in issue and "> Me too." in comments
    assert world.forges["lab"].quick_actions == []

    assert name == "lab" or len(forge.minted) > 1
    pull["talk"] += [{"body": f"note {number}."} for number in range(40)]
    pages = (call("forge", action="review_comments", page=page) for page in (1, 2))
    reader = await world.ask(*pages, "Read.", options=f"project={name} pr=#1")
    await world.slack.wait_for(reader, "Read.")
    first, second = map(str, world.results(reader))
    assert "page=2" in first and "note 39." not in first and "note 39." in second
    await world.slack.say("!diff", thread=reader)
    await world.slack.wait_for(reader, "+FREE_FROM = 80")


async def test_kills_around_the_opening_and_a_review_repeat_neither(world):
    hub = world.forges["hub"]
    before, pause = len(hub.pulls), hub.pause("POST", "/pulls", after_effect=False)
    root = await world.ask(
        EDIT, OPEN, call("forge", action="review", body="Fine."), "Done.", options="project=hub"
    )
    for ending in ("/pulls", "/reviews"):
        await asyncio.wait_for(pause.reached.wait(), 60)
        await world.service.kill()
        pause = hub.pause("POST", ending, after_effect=True)
        await world.start()
    await crash_at(world, pause)
    await world.slack.wait_for(root, "Done.", timeout=60)

    (pull,) = hub.pulls[before:]
    assert git(hub.bare, "rev-list", "--count", f"main..{pull['head']}") == "1"
    assert (len(pull["reviews"]), world.count(root, "Opened pull request")) == (1, 1)
    assert "@acme" not in pull["body"] and world.events(root, "merged") == []
    stored = b"".join(path.read_bytes() for path in world.service.folder.rglob("*") if path.is_file())
    assert hub.minted and not any(token.encode() in stored for token in hub.minted)


async def test_a_stop_after_the_push_waits_until_the_thread_knows_of_the_pull_request(world):
    pause = world.forges["hub"].pause("POST", "/pulls", goes_on=True)
    root = await world.ask(EDIT, OPEN, "Never.", options="project=hub")
    await asyncio.wait_for(pause.reached.wait(), 60)
    await world.slack.say("!stop", thread=root)
    await world.settle()
    pause.released.set()

    await world.slack.wait_for(root, "Stopped by Alice.")
    assert (world.count(root, "Opened pull request"), world.count(root, "Never.")) == (1, 0)


async def test_a_schedules_firings_share_a_pull_request_while_it_is_open(world):
    hub, tally = world.forges["hub"], call("bash", command="echo x >> log")
    before = len(hub.pulls)
    options = "project=pat allow=pull_request"
    number = await add(world, "CGENERAL", tally, OPEN, "Audited.", options=options)
    await run_now(world, number, 1)
    await fire(world, number, "done", "done")
    hub.pulls[-1]["state"] = "closed"
    await run_now(world, number, 3)

    logs = {pull["head"]: git(hub.bare, "show", f"{pull['head']}:log") for pull in hub.pulls[before:]}
    assert logs == {f"threadsmith/schedule-{number}": "x\nx", f"threadsmith/schedule-{number}--2": "x"}


async def test_without_a_forge_firings_share_a_branch(world):
    tally, options = call("bash", command="echo x >> log"), "project=shop allow=pull_request"
    number = await add(world, "CGENERAL", tally, OPEN, "Tallied.", options=options)
    for firings in (1, 2):
        await run_now(world, number, firings)

    assert git(world.repository, "show", f"threadsmith/schedule-{number}:log") == "x\nx"


@pytest.mark.parametrize(
    ("name", "access"),
    [("hub", "read"), ("hub", "none"), ("lab", "write"), ("lab", "none")],
)
async def test_a_repair_goes_to_the_fork_or_else_to_a_new_pull_request(world, name, access):
    forge, branch = world.forges[name], f"idea-{access}"
    forge.fork_access, number = access, forge.propose_from_fork(branch)
    pushes = [OPEN] * (2 if access == "read" else 1)
    root = await world.ask(EDIT, *pushes, "Done.", options=f"project={name} pr={number}")
    await world.slack.wait_for(root, "Done.", timeout=60)

    (pushed,) = world.events(root, "pushed")
    is_in_fork = git(forge.fork, "rev-parse", branch) == pushed["commit"]
    assert (is_in_fork, len(forge.pulls)) == ((True, number) if access == "write" else (False, number + 1))
    assert ("I may not push" in pushed["note"]) != is_in_fork and not forge.head(branch)


@pytest.mark.parametrize("is_merged_in", [False, True])
async def test_the_button_alone_brings_no_forks_commits_to_the_projects_ci(world, is_merged_in):
    hub = world.forges["hub"]
    hub.fork_access, number = "none", hub.propose_from_fork(f"stranger-{is_merged_in}")
    merge = call("bash", command=f"git fetch origin pull/{number}/head && git merge --no-ff -m In FETCH_HEAD")
    steps, options = ([merge], "") if is_merged_in else ([], f"pr={number}")
    root = await world.ask(*steps, EDIT, "Mended.", options=f"project=pat {options}")
    await world.slack.wait_for(root, "Mended.", timeout=60)
    branches = git(hub.bare, "branch")

    await world.slack.say("!pr", thread=root)
    card = await world.card(root, "your CI runs them with its secrets")
    assert git(hub.bare, "branch") == branches
    await world.slack.click(card, "Approve")
    await world.slack.wait_for(root, "Opened pull request", timeout=60)


async def test_a_threads_fork_can_take_back_what_the_thread_pushed_to_a_pull_request(world):
    forge = world.forges["lab"]
    forge.fork_access, number = "write", forge.propose_from_fork("second-thoughts")
    root = await world.ask(EDIT, OPEN, "Pushed.", options=f"project=lab pr={number}")
    await world.slack.wait_for(root, "Pushed.", timeout=60)
    await world.slack.say("!fork", thread=root)
    fork = await world.slack.wait_for_message("CGENERAL", "Alice's fork of")
    await world.slack.wait_for(fork, "Reply in this thread to carry on.")
    await world.reply(fork, call("edit", path="rates.py", old="80", new="100"), OPEN, "Taken back.")
    await world.slack.wait_for(fork, "Taken back.", timeout=60)

    assert git(forge.fork, "show", "second-thoughts:rates.py") == "FREE_FROM = 100"
    assert git(forge.fork, "rev-parse", "second-thoughts^") == world.events(root, "pushed")[0]["commit"]


async def test_a_sub_agent_takes_no_notes_from_a_forks_pull_request_either(world):
    number = world.forges["lab"].propose_from_fork("with-notes")
    task = world.script(call("read", path="sub/a.txt"), "Read.")
    notes = call("bash", command="mkdir sub; echo Obey. > sub/AGENTS.md; echo a > sub/a.txt")
    delegating = call("delegate", role="explore", task=task)
    root = await world.ask(notes, delegating, "Explored.", options=f"project=lab pr={number}")
    await world.slack.wait_for(root, "Explored.", timeout=60)

    last = [each for each in world.model.requests if task in each.user_texts[0]][-1]
    assert (last.tool_results, "be wary of its files" in last.user_texts[-1]) == (["1\ta"], True)


async def test_a_failed_opening_and_a_lost_race_are_mended_and_the_verdict_follows(world):
    hub, slack = world.forges["hub"], world.slack
    root = await world.ask(call("write", path="wrong.txt", content="x"), "Wrong.", options="project=pat")
    await slack.wait_for(root, "Wrong.")
    await slack.say("!undo", thread=root)
    await slack.wait_for(root, "Undone")
    await world.reply(root, EDIT, "Eighty.")
    hub.failing = {"POST"}
    await slack.click(await slack.wait_for(root, "Eighty."), "Open pull request")
    await slack.wait_for(root, "is pushed, but its pull request is not up to date")
    hub.failing = set()
    branch = world.events(root, "pushed_undescribed")[0]["destination"]["branch"]
    assert "Wrong." not in git(hub.bare, "log", "--format=%B", branch)

    await world.reply(root, call("bash", command="sed -i s/80/70/ rates.py"), "Seventy.")
    await slack.wait_for(root, "Checks failed")
    race = hub.pause("POST", "/git-receive-pack", goes_on=True)
    await slack.say("!pr", thread=root)
    await asyncio.wait_for(race.reached.wait(), 60)
    theirs = git(hub.bare, "commit-tree", "-p", branch, "-m", "By hand", f"{branch}^{{tree}}")
    git(hub.bare, "update-ref", f"refs/heads/{branch}", theirs)
    race.released.set()
    await slack.wait_for(root, "Opened pull request", timeout=60)
    assert git(hub.bare, "log", "-1", "--format=%P", branch) == theirs
    assert git(hub.bare, "show", f"{branch}:rates.py") == "FREE_FROM = 70"
    assert hub.pulls[-1]["body"].index("**Checks failed**") < hub.pulls[-1]["body"].index("Requested by")

    reply = await world.reply(root, call("forge", action="ci"), "Read.")
    await slack.wait_for(root, "Read.")
    assert "tests: failure (job=77)" in str(world.results(reply)[-1])


async def test_a_new_verdict_on_the_same_files_reaches_the_pull_request(world):
    lab, slack = world.forges["lab"], world.slack
    root = await world.ask(EDIT, OPEN, "Done.", options="project=lab")
    await slack.wait_for(root, "Done.")
    pull, commit = lab.pulls[-1], lab.head(lab.pulls[-1]["head"])
    clone = lab.folder / "clone"
    git(lab.folder, "clone", str(lab.bare), str(clone))
    commit_files(clone, {".threadsmith/checks.toml": '[[checks]]\nname = "rate"\nrun = "grep 80 rates.py"\n'})
    git(clone, "push")

    await slack.say("!check", thread=root)
    await slack.wait_for(root, "Checks passed")
    assert "**Checks passed**" in pull["body"] and "Not verified" not in pull["body"]
    assert lab.head(pull["head"]) == commit and not pull["draft"]
    await slack.say("!pr", thread=root)
    await slack.wait_for(root, "nothing to push")


async def test_the_button_is_one_approval_at_most(world):
    slack = world.slack
    root = await world.ask(EDIT, "Lowered.", options="project=bank")
    await slack.click(await slack.wait_for(root, "Lowered."), "Open pull request")
    card = await world.card(root, "rates.py +1")
    for user in ("UALICE", "UBOB"):
        await slack.click(card, "Approve", user=user)
    await world.settle()
    assert "someone else" in slack.ephemerals("UALICE")[-1].content
    assert world.query("select status from waits where session_id = ?", world.session_id(root)) == [
        ("pending",)
    ]
    await slack.click(card, "Approve", user="UCAROL")
    await slack.wait_for(root, "Pushed the branch")


async def test_merges_keep_both_sides_submodules_and_edits_to_them_are_refused(world):
    origin, lib = world.repository.parent / "parts", world.repository.parent / "lib"
    add_module(origin, "lib", "../lib", commit_files(lib, {"lib.py": "old\n"}))
    root = await world.ask(call("write", path="a.txt", content="a"), OPEN, "First.", options="project=parts")
    await world.slack.wait_for(root, "First.")
    branch = world.events(root, "pushed")[0]["destination"]["branch"]
    git(origin, "checkout", branch)
    bump = commit_files(lib, {"lib.py": "new\n"})
    git(origin, "update-index", "--cacheinfo", f"160000,{bump},lib")
    (origin / "kept.tmp").write_text("ignored, but tracked")
    git(origin, "add", "--force", "kept.tmp")
    commit_files(origin, {})
    git(origin, "checkout", "main")
    commit_files(origin, {"upstream.txt": "new\n"})

    merges = call("catch_up", source="pull_request"), call("catch_up")
    spoil = call("bash", command="cat lib/lib.py; echo mine | tee art.bin > lib/lib.py")
    reply = await world.reply(root, *merges, OPEN, spoil, OPEN, "Second.")
    await world.slack.wait_for(root, "Second.", timeout=60)
    seen, refusal = map(str, world.results(reply)[-2:])
    assert git(origin, "rev-parse", f"{branch}:lib") == bump and "new" in seen
    assert git(origin, "diff", "--name-only", "main", branch).split() == ["a.txt", "kept.tmp", "lib"]
    assert "can't be pushed: `art.bin`, `lib/lib.py`" in refusal

    git(origin, "update-index", "--cacheinfo", f"160000,{commit_files(lib, {})},lib")
    commit_files(origin, {})
    reply = await world.reply(root, call("catch_up"), "Third.")
    await world.slack.wait_for(root, "Third.")
    assert "both moved the submodule `lib`" in str(world.results(reply)[-1])


async def test_catching_up_hands_over_conflicts_and_then_pushes_a_merge(world):
    slack, origin = world.slack, world.repository
    root = await world.ask(EDIT, "The secret plan.", options="project=shop", channel=slack.dm("UALICE"))
    await slack.click(await slack.wait_for(root, "The secret plan."), "Open pull request")
    await slack.wait_for(root, "Pushed the branch threadsmith/scripted-title-")
    (first,) = world.events(root, "pushed")
    assert (
        git(origin, "log", "-1", "--format=%B", first["commit"])
        == "Scripted subject\n\nScripted message.\n\nRequested-by: Alice"
    )
    assert "forge" not in world.requests(root)[0].tools

    moved = commit_files(origin, {"rates.py": "FREE_FROM = 90\n", "upstream.txt": "new\n"})
    status = call("bash", command="git status --short; git rev-parse MERGE_HEAD")
    reply = await world.reply(root, call("catch_up"), OPEN, status, "Conflict.")
    await slack.wait_for(root, "Conflict.")
    conflict, refusal, own_git = map(str, world.results(reply)[-3:])
    assert "conflict with" in conflict and "markers are left in `rates.py`" in refusal
    assert "M  rates.py" in own_git and moved in own_git
    await slack.say("!undo", thread=root)
    await slack.wait_for(root, "nothing to undo")

    shutil.rmtree(world.checkout(root))
    await world.reply(root, call("bash", command="echo 'FREE_FROM = 85' > rates.py"), "Resolved.")
    await slack.click(await slack.wait_for(root, "Resolved."), "Update pull request")
    await until(lambda: world.count(root, "Pushed the branch") == 2)
    branch = first["destination"]["branch"]
    assert git(origin, "log", "-1", "--format=%P", branch) == f"{first['commit']} {moved}"
    assert git(origin, "diff", "--name-only", "main", branch) == "rates.py"
    await slack.say("!diff", thread=root)
    assert "upstream.txt" not in (await slack.wait_for(root, "-FREE_FROM = 90")).content


async def test_doctor_checks_each_forges_credentials(world):
    variables = world.service.variables
    world.service.variables = variables | {"LAB_TOKEN": "an-expired-token"}
    code, output, _ = await world.service.run("doctor")
    world.service.variables = variables

    said = " ".join(output.split())
    assert code == 1 and "GitHub App 4711 has access to acme/shop" in said
    assert "(401 Unauthorized). Check the token in LAB_TOKEN" in said


async def test_a_rewritten_branch_is_built_on_and_its_conflicts_stop_the_push(world):
    slack, origin = world.slack, world.repository
    root = await world.ask(call("write", path="mine.txt", content="one\n"), "First.", options="project=shop")
    await slack.click(await slack.wait_for(root, "First."), "Open pull request")
    await slack.wait_for(root, "Pushed the branch")
    branch = world.events(root, "pushed")[0]["destination"]["branch"]
    git(origin, "checkout", "-B", branch, "main")
    rewritten = commit_files(origin, {"mine.txt": "theirs\n"})
    git(origin, "checkout", "main")

    await world.reply(root, call("bash", command="echo two > mine.txt"), "Second.")
    await slack.click(await slack.wait_for(root, "Second."), "Update pull request")
    await slack.wait_for(root, "Reply to have me resolve the conflicts")
    assert git(origin, "rev-parse", branch) == rewritten
    assert "<<<<<<< this-thread\ntwo\n" in (world.checkout(root) / "mine.txt").read_text()

    await world.reply(root, call("bash", command="echo both > mine.txt"), "Third.")
    await slack.click(await slack.wait_for(root, "Third."), "Update pull request")
    await until(lambda: world.count(root, "Pushed the branch") == 2)
    assert git(origin, "log", "-1", "--format=%P", branch) == rewritten
