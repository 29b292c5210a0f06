import asyncio
import base64
import json
import random
from urllib.parse import quote

import pytest

from core.config.secrets import Secrets, encoded_forms
from core.environment.environment import WorkspaceCallbacks
from core.environment.products import blank_out
from core.errors import EnvironmentBroken
from core.git.change import Change
from core.workspace.checkup import git_problem
from tests.core.workspace.bench import Agent, changed, put, sh
from tests.core.workspace.servers import GET, serving
from tests.support import git, until

TOKEN = "t0ken/with+odd=chars-42"
FORMS = [TOKEN, quote(TOKEN, safe=""), base64.b64encode(f"user:{TOKEN}".encode()).decode()]
SECRETS = Secrets({"TOKEN": TOKEN}, values=encoded_forms([TOKEN]))
INSTALL = 'mkdir -p deps; echo "$(cat deps.lock) ${TOKEN:+secret}" > deps/installed'


def configure(bench, script=INSTALL, **project):
    bench.head = bench.commit({"install.sh": script, "deps.lock": "one"})
    bench.configure(setup="sh -e install.sh", setup_secrets=["TOKEN"], secrets=SECRETS, **project)


async def catch_up(bench, workspace, files):
    bench.commit(files)
    base = await bench.workspaces.fetch("shop")
    await workspace.move_to(Change.none_on(base))
    return base


async def test_setup_waits_for_a_command_runs_once_and_shows_as_no_change(either):
    configure(either, f'{INSTALL}; echo 1 >> "$CACHE_DIR/runs"; echo "$PWD" > ~/where; echo x > README.md')
    async with either.open() as workspace:
        await Agent(workspace).text("read", path="README.md")
        assert not (either.data / "caches").exists()
        look = 'cat deps/installed "$(cat ~/where)/README.md"; git status --short; echo $TOKEN$CACHE_DIR'
        both = await asyncio.gather(*(workspace.run(look, 60, read_only=True) for _ in range(2)))
        assert [each.output for each in both] == ["one secret\n# Shop\n\n"] * 2
    async with either.open() as workspace:
        await sh(workspace, "true")
        assert await changed(workspace, either.head) == {}
    assert (either.data / "caches/shop/runs").read_text() == "1\n"


async def test_paths_that_setup_wrote_down_lead_to_a_trials_own_files(either):
    configure(either, 'echo "$PWD" > ~/where')
    base = await either.workspaces.fetch("shop")
    async with either.open() as workspace:
        await sh(workspace, "echo tried > README.md")
        tree = await workspace.snapshot()
        await sh(workspace, "echo later > README.md")
        async with either.workspaces.open_trial("one", "shop", base, tree) as trial:
            assert await sh(trial, 'cat "$(cat ~/where)/README.md"') == "tried\n"


async def test_setup_runs_none_of_the_agents_edits_and_loses_none(bench):
    configure(bench)
    async with bench.open() as workspace:
        for path, content in {"install.sh": "echo edited > ran", "deps.lock": "two", "deps/own": "x"}.items():
            await workspace.write(await workspace.resolve(path), content.encode())
        agent = Agent(workspace)
        seen = await agent.text("bash", command="cat deps/installed; ls ran 2>&-; true")
        assert seen.startswith("one secret\n[Exit code 0.]\n[") and "deps.lock" in seen and "`setup`" in seen
        assert (
            await agent.text("bash", command="test deps.lock -nt deps/installed && echo new")
            == "new\n[Exit code 0.]"
        )
        expected = {"install.sh": "modified", "deps.lock": "modified", "deps/own": "added"}
        assert await changed(workspace, bench.head) == expected


async def test_another_branch_gets_the_setup_of_where_it_left_the_configured_one(bench):
    configure(bench)
    git(bench.repo, "checkout", "-b", "feature")
    bench.commit({"install.sh": "echo theirs > ran", "deps.lock": "two"})
    git(bench.repo, "checkout", "main")
    theirs = await bench.workspaces.fetch("shop", "feature")
    async with bench.open(base=type(theirs)("main", theirs.commit)) as workspace:
        assert await sh(workspace, "cat deps/installed; ls ran 2>&-; true") == "one secret\n"


async def test_a_commit_inside_a_merged_branch_is_not_the_configured_branchs_own(bench):
    configure(bench)
    git(bench.repo, "checkout", "-b", "merged")
    draft = bench.commit({"install.sh": "echo draft > ran"})
    bench.commit({"install.sh": INSTALL, "deps.lock": "two"})
    git(bench.repo, "checkout", "-b", "feature", draft)
    bench.commit({"more.py": ""})
    git(bench.repo, "checkout", "main")
    git(bench.repo, "merge", "--no-ff", "-m", "Merge", "merged")
    async with bench.open(base=await bench.workspaces.fetch("shop", "feature")) as workspace:
        assert await sh(workspace, "cat deps/installed; ls ran 2>&-; true") == "one secret\n"


async def test_a_catch_up_brings_the_configured_branchs_new_dependencies(either):
    configure(
        either, f'{INSTALL}; cp deps.lock ~/own; touch deps/$(cat deps.lock); echo 1 >> "$CACHE_DIR/runs"'
    )
    async with either.open() as workspace:
        await sh(workspace, "echo mine > ~/notes; echo mine > mine.log")
        for files in ({"more.py": ""}, {"deps.lock": "two"}):
            base = await catch_up(either, workspace, files)
            seen = await sh(workspace, "ls deps; cat deps/installed ~/notes mine.log ~/own")
        assert seen == "installed\ntwo\ntwo secret\nmine\nmine\ntwo"
        assert (await workspace.newly_changed_dependencies(), await changed(workspace, base.commit)) == (
            [],
            {},
        )
    assert (either.data / "caches/shop/runs").read_text() == "1\n1\n"


async def test_a_changed_setup_replaces_what_the_old_one_made_but_no_tracked_file(bench):
    bench.configure(setup="echo old | tee made shared")
    async with bench.open() as workspace:
        await sh(workspace, "true")
        await catch_up(bench, workspace, {"shared": "tracked\n"})
    bench.configure(setup="echo new | tee made shared")
    async with bench.open() as workspace:
        assert await sh(workspace, "cat made shared") == "new\ntracked\n"


async def test_secrets_are_left_nowhere_in_any_form(bench):
    spill = """
        { echo keep; echo "$TOKEN"; printf "user:$TOKEN" | base64
          echo "$TOKEN" | sed 's|/|%2F|; s|+|%2B|; s|=|%3D|'; } > spilt
        for at in ~ /tmp "$CACHE_DIR" "$OUTPUT_DIR" .git shop; do cp spilt "$at"; done
        ln -s "$TOKEN" link; touch "$(tail -1 spilt)"; chmod 400 spilt; echo fine > "$CACHE_DIR/package"
    """
    configure(bench, spill)
    async with bench.open() as workspace:
        assert (
            await sh(workspace, "head -qn1 spilt ~/spilt shop/spilt; ls link t0* 2>&-; true") == "keep\n" * 3
        )
    files = [path for path in bench.data.rglob("*") if path.is_file()]
    assert [path for path in files if any(form.encode() in path.read_bytes() for form in FORMS)] == []
    assert [path.name for path in (bench.data / "caches/shop").iterdir()] == ["package"]


def test_a_secret_is_found_wherever_it_lies(tmp_path):
    chance, forms = (
        random.Random(5),
        [form.encode() for form in encoded_forms([f"https://me:{FORMS[1]}@a.test"])],
    )
    for lead in range(12):
        inside = base64.b64encode(chance.randbytes(lead) + TOKEN.encode() + chance.randbytes(lead // 3))
        assert any(form in inside for form in forms)
    before = b"." * ((1 << 20) - 5)
    (tmp_path / "big").write_bytes(before + TOKEN.encode() + b"end")
    blank_out(tmp_path, forms)
    assert (tmp_path / "big").read_bytes() == before + b"x" * len(TOKEN) + b"end"


async def test_a_failed_setup_is_told_once_a_run_and_commands_still_run(bench):
    configure(bench, 'echo "no such package for $TOKEN"; exit 3')
    told = []

    async def report(text):
        told.append(text)

    for run_id, times in (("first", 1), ("first", 1), ("second", 2)):
        async with bench.open(callbacks=WorkspaceCallbacks(run_id, report=report)) as workspace:
            assert await sh(workspace, "echo ran") == "ran\n"
        assert len(told) == times
    assert told[0].endswith("failed with exit code 3.\nIts output ends:\nno such package for [redacted]")
    base = await bench.workspaces.fetch("shop")
    async with bench.workspaces.open_trial("one", "shop", base, base.commit) as trial:
        for _ in range(2):
            with pytest.raises(EnvironmentBroken, match="no such package"):
                await trial.run("true", 60)


async def test_a_setup_that_is_cut_off_leaves_nothing_and_starts_over(bench):
    configure(bench, f'cd "$CACHE_DIR"; [ -e begun ] || {{ touch begun; sleep 100; }}; cd -; {INSTALL}')
    async with bench.open() as workspace:
        running = asyncio.create_task(workspace.run("true", 60))
        await until((bench.data / "caches/shop/begun").exists)
        running.cancel()
        await asyncio.wait([running])
    await bench.workspaces.close()
    assert [path.name for path in (bench.data / "environments/shop").iterdir()] == ["turns"]
    async with bench.open() as workspace:
        assert await sh(workspace, "cat deps/installed") == "one secret\n"


async def test_an_install_goes_on_for_others_when_the_thread_that_asked_is_stopped(bench):
    configure(
        bench, f'echo 1 >> "$CACHE_DIR/runs"; until [ -e "$CACHE_DIR/go" ]; do sleep .05; done; {INSTALL}'
    )
    async with bench.open() as first, bench.open("two") as second:
        stopped, waiting = (asyncio.create_task(sh(each, "cat deps/installed")) for each in (first, second))
        await until((bench.data / "caches/shop/runs").exists)
        stopped.cancel()
        await asyncio.wait([stopped])
        (bench.data / "caches/shop/go").touch()
        assert await waiting == "one secret\n"
    assert (bench.data / "caches/shop/runs").read_text() == "1\n"


async def test_changed_lock_files_get_the_network_only_once_just_they_were_approved(bench):
    with serving("127.0.0.2") as server:
        fetch = f'{GET} -f http://api.test:{server.server_port}; cat deps.lock >> "$CACHE_DIR/log"; {INSTALL}'
        configure(bench, fetch, private_networks=["127.0.0.2"])
        base = await bench.workspaces.fetch("shop")

        async def tried(workspace):
            async with bench.workspaces.open_trial("one", "shop", base, await workspace.snapshot()) as trial:
                return await sh(trial, "cat deps/installed")

        async with bench.open() as workspace:
            await sh(workspace, "printf two > deps.lock")
            with pytest.raises(EnvironmentBroken, match=r"differs .* \(deps.lock\).* not approved"):
                await tried(workspace)
            await workspace.install(await workspace.wanted_install())
            assert await sh(workspace, "cat deps/installed; touch more.py") == "two \n"
            assert await workspace.newly_changed_dependencies() == []
            assert await tried(workspace) == "two \n"
            await sh(workspace, "printf three > deps.lock")
            with pytest.raises(EnvironmentBroken, match="not approved"):
                await tried(workspace)
    assert "t" not in (bench.data / "caches/shop/log").read_text()


async def test_what_a_killed_setup_left_never_reaches_the_agents_files(bench):
    configure(bench)
    async with bench.open() as workspace:
        await sh(workspace, """echo 'cat "$CACHE_DIR"/*' > install.sh""")
    left = "environments/shop/stage-1/home/a"
    put(bench.data, {"caches/shop/a": TOKEN, "caches/shop/b": "fine", left: TOKEN})
    async with bench.open() as workspace:
        assert (await workspace.install(await workspace.wanted_install())).output == "fine"
    assert not (bench.data / left).exists()


async def test_a_checkout_of_the_first_release_keeps_its_work_and_gets_an_environment(bench):
    configure(bench)
    async with bench.open() as workspace:
        await workspace.ready()
    put(bench.checkout, {"deps/installed": "old", "work.py": ""})
    state = {"command": "sh -e install.sh", "tree": bench.head, "base": bench.head, "failed_in": None}
    state |= {"installed": ["checkout/deps"], "products": ["/deps"], "approved": [], "gaps": []}
    workspace.store.folders.state.write_text(json.dumps(state))
    async with bench.open() as workspace:
        assert await changed(workspace, bench.head) == {"work.py": "added"}
        assert await sh(workspace, "cat deps/installed") == "one secret\n"
        assert await changed(workspace, bench.head) == {"work.py": "added"}


async def test_an_old_git_is_named(tmp_path, monkeypatch):
    assert await git_problem() is None
    put(tmp_path, {"git": "#!/bin/sh\necho git version 2.9.5"})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert await git_problem() == "Git 2.9 is too old. Install git 2.38 or newer."


async def test_a_change_that_mends_a_broken_setup_can_be_tried(bench):
    configure(bench, "exit 1")
    async with bench.open(callbacks=WorkspaceCallbacks("run")) as workspace:
        await sh(workspace, "echo 'echo mended > made' > install.sh")
        await workspace.install(await workspace.wanted_install())
        tree = await workspace.snapshot()
        async with bench.workspaces.open_trial("one", "shop", workspace.base, tree) as trial:
            assert await sh(trial, "cat made") == "mended\n"


async def test_a_sub_agent_or_fork_installs_what_its_source_was_allowed_to(bench):
    configure(bench)
    async with bench.open() as source:
        await sh(source, "printf two > deps.lock")
        await source.install(await source.wanted_install())
    async with bench.open("two") as child:
        await child.write(await child.resolve("deps.lock"), b"two")
        await bench.workspaces.hand_down_approvals("one", "two")
        assert await sh(child, "cat deps/installed") == "two \n"


async def test_the_settings_that_setup_writes_in_the_home_stay(bench):
    bench.configure(setup="echo script-shell=/bin/bash >> ~/.npmrc")
    async with bench.open() as workspace:
        assert await sh(workspace, "tail -1 ~/.npmrc") == "script-shell=/bin/bash\n"


async def test_the_card_names_a_package_whatever_its_file_is_called(bench):
    bench.commit({"requirements/blockchain.txt": "tax\n"})
    bench.configure(setup="true")
    async with bench.open() as workspace:
        await sh(workspace, "echo web3 >> requirements/blockchain.txt")
        assert (await Agent(workspace).prepare("setup")).title == "Install web3"


async def test_an_index_that_is_away_is_not_blamed_on_the_requirement(bench):
    # Nothing listens on the sandbox's own loopback.
    pip = "python3 -m pip --isolated --disable-pip-version-check install --retries 1"
    bench.configure(setup=f"PIP_CONFIG_FILE=/dev/null {pip} -t deps -i http://127.0.0.1:9/simple tax")
    async with bench.open() as workspace:
        [problem] = await workspace.provide()
    assert problem.startswith("The project's setup failed. The package index doesn't answer.")
