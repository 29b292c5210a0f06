"""Commands see an image: pulled once by the real skopeo, unpacked by the real umoci, and never trusted."""

import asyncio
import json
import shutil
import subprocess

import pytest

from core.cleanup.environments import EnvironmentTrimmer
from core.config.settings import Limits
from core.environment import images
from core.environment.environment import WorkspaceCallbacks
from core.environment.plan import RECIPE_FILE, SetupDraft
from core.errors import EnvironmentBroken
from core.workspace.session_lock import SessionLock
from tests.core.workspace.bench import Agent, changed, put, sh
from tests.core.workspace.servers import serving
from tests.standins.company import Authority, company_proxy
from tests.standins.images import (
    LOGIN,
    Link,
    base,
    image_folder,
    image_registry,
    layer,
    programs,
    require_tools,
)
from tests.support import until


def edition(number):
    return layer({"edition": str(number)})


@pytest.fixture(autouse=True)
async def tidy(bench, tmp_path, monkeypatch):
    require_tools()
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    for kind in ("http", "https", "all", "no"):
        for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY"):
            monkeypatch.delenv(name, raising=False)
    yield
    await bench.workspaces.close()


@pytest.fixture
def registry():
    with image_registry() as server:
        yield server


async def restart(bench, **project):
    await bench.workspaces.close()
    bench.configure(**project)


async def run(bench, command, session="one", callbacks=None):
    async with bench.open(session, callbacks=callbacks) as workspace:
        result = await workspace.run(command, 60)
    assert (result.problems, result.exit_code) == ((), 0), result.output
    return result.output


async def problem(bench, session="one"):
    """The one line that is told, while reading and editing still work."""
    async with bench.open(session) as workspace:
        (line,) = await workspace.provide()
        agent = Agent(workspace)
        assert "# Shop" in await agent.text("read", path="README.md")
        await agent.call("edit", path="README.md", old="Shop", new="Shop!")
    assert "\n" not in line
    assert kept(bench) == []
    return line


def kept(bench):
    return [path for path in bench.data.glob("images/shop/*") if path.name not in ("tags", "turns")]


async def try_draft(bench, image):
    async with bench.open() as workspace:
        tree, start = await workspace.snapshot(), workspace.base
    async with bench.workspaces.open_trial(
        "one", "shop", start, tree, draft=SetupDraft(image=image)
    ) as trial:
        return await sh(trial, "cat /edition")


async def test_everything_sees_the_image_and_the_plumbing_needs_nothing_of_it(bench, tmp_path):
    tools = layer(
        {"opt/tools/bin/greet": "#!/bin/sh\necho $GREETING", "opt/tools/bin/own": "#!/bin/sh\necho no"}
    )
    env = [
        "PATH=/opt/tools/bin:/bin",
        "GREETING=hello",
        "HOME=/root",
        "http_proxy=x",
        "CARGO_HOME=/opt",
        "junk",
    ]
    put(tmp_path, {"shared/prices": "7\n"})
    bench.configure(
        image=image_folder(tmp_path / "image", base(), tools, env=env),
        setup="mkdir build; greet > build/installed",
        build="greet > build/built",
        services=[{"name": "db", "run": "greet > /tmp/served", "ready": "cat /tmp/served"}],
        mounts=[tmp_path / "shared"],
        limits={"processes": 50},
    )
    put(bench.repo, {".venv/bin/own": "#!/bin/sh\necho own"})
    head = bench.commit({})
    async with bench.open() as workspace:
        seen = f"cat build/installed build/built /tmp/served {tmp_path}/shared/prices; own"
        assert (await sh(workspace, seen)).split() == ["hello", "hello", "hello", "7", "own"]
        lacking = (
            "for each in git python3 bash prlimit; do command -v $each; done; ls /usr/bin 2>/dev/null; :"
        )
        assert await sh(workspace, lacking) == ""
        variables = await sh(workspace, "echo $HOME $http_proxy $CARGO_HOME")
        assert variables == "/sandbox/home http://127.0.0.1:31280\n"
        for path in ("/x", "/bin/x", "/etc/x", "/opt/tools/bin/greet"):
            assert "Read-only" in (await workspace.run(f"echo > {path}", 60)).output
        assert "Max processes 52 52" in " ".join((await sh(workspace, "cat /proc/self/limits")).split())

        await sh(workspace, "echo 'FREE_FROM = 80' > shop/rates.py")
        assert await changed(workspace, head) == {"shop/rates.py": "modified"}
        assert "FREE_FROM = 80" in await Agent(workspace).text("search", pattern="FREE_")


@pytest.mark.parametrize(("kind", "packing"), [("docker-archive", "gzip"), ("oci-archive", "zstd")])
async def test_bash_is_the_shell_where_there_is_one_and_an_archive_will_do(bench, tmp_path, kind, packing):
    folder = image_folder(tmp_path / "image", base(), programs("bash"))
    archive = f"{kind}:{tmp_path}/saved.tar"
    subprocess.run(
        ["skopeo", "--insecure-policy", "copy", f"--dest-compress-format={packing}", folder, archive],
        check=True,
    )
    bench.configure(image=archive)
    assert await run(bench, "[[ a == a ]] && echo $0") == "/bin/bash\n"


async def test_threads_share_one_pull_which_outlasts_a_restart_and_an_outage(bench, registry):
    other = registry.blobs.image(base(), architecture="mips")
    name = registry.tag("1", registry.blobs.index(other, registry.blobs.image(base(), edition(1))))
    bench.configure(image=name)
    shown = []

    async def show(line):
        shown.append(line)

    callbacks = WorkspaceCallbacks(show_progress=show)
    seen = await asyncio.gather(*(run(bench, "cat /edition", each, callbacks) for each in "abc"))
    assert seen == ["1"] * 3
    assert shown[0].startswith(f"Pulling the image {name}…")
    assert registry.downloads(edition(1)) == 1

    registry.is_away = True
    await restart(bench, image=name)
    assert await run(bench, "cat /edition", "d") == "1"
    await bench.workspaces.close()
    assert len(kept(bench)) == 1


async def test_a_moved_tag_is_taken_up_once_pulled_and_gets_an_install_of_its_own(bench, registry):
    compile_once = "mkdir -p build $PIP_CACHE_DIR; cat /edition >> $PIP_CACHE_DIR/wheel"
    project = {
        "image": registry.push("1", base(), edition(1)),
        "setup": f"{compile_once}; cat $PIP_CACHE_DIR/wheel > build/under",
    }
    both = "cat /edition build/under"
    bench.configure(**project)
    assert await run(bench, both) == "11"
    registry.push("1", base(), edition(2))
    assert await run(bench, both, "two") == "11"

    registry.may_send.clear()
    await restart(bench, **project)
    assert await run(bench, both, "three") == "11"
    registry.may_send.set()

    async def has_moved():
        plan = await bench.workspaces.environments("shop").planner.trusted()
        return plan.pinned_image.digest == registry.tags["1"]

    await until(has_moved)
    assert await run(bench, both) == "22"


async def test_a_thread_keeps_nothing_that_was_installed_for_another_root(bench, tmp_path):
    bench.configure(setup="echo host > made")
    assert await run(bench, "cat made") == "host\n"
    await restart(bench, setup="echo host > made", image=f"oci:{tmp_path}/missing:latest")
    async with bench.open() as workspace:
        assert (await workspace.run("test -e made", 60)).exit_code == 1


async def test_a_pull_that_is_cut_off_is_never_handed_out(bench, registry):
    bench.configure(image=(name := registry.push("1", base(), edition(1))))
    registry.may_send.clear()
    waiting = asyncio.create_task(run(bench, ":"))
    await until(lambda: any("/blobs/" in path for path, _ in registry.seen))
    waiting.cancel()
    await asyncio.gather(waiting, return_exceptions=True)
    await restart(bench, image=name)
    assert kept(bench) == []
    # What a kill would have left.
    put(bench.data, {"images/shop/0123abc/rootfs/edition": "half"})
    registry.may_send.set()
    assert await run(bench, "cat /edition") == "1"
    assert len(kept(bench)) == 1


@pytest.mark.parametrize("top", ["etc", "etc/passwd", "etc/threadsmith.d", "tmp", "sandbox", "opt"])
async def test_an_images_links_lead_to_none_of_the_hosts_files(bench, tmp_path, top):
    put(host := tmp_path / "host", {"passwd": "private"})
    # Bubblewrap has the host's files at /oldroot while it mounts.
    links = {top: Link(host), "old": Link(f"/oldroot{host}"), "up": Link(f"{'../' * 20}{host}")}
    bench.configure(image=image_folder(tmp_path / "image", base(), layer(links)))
    output = await run(bench, "cat /etc/passwd /*/passwd /etc/*/passwd; :")
    assert "agent:x:1000" in output
    assert "private" not in output
    assert [(path.name, path.read_text()) for path in host.iterdir()] == [("passwd", "private")]


async def test_the_operators_mounts_are_never_made_below_an_images_link(bench, tmp_path):
    put(host := tmp_path / "host", {"passwd": "private"})
    links = layer({"usr/share": Link(f"/oldroot{host}"), "usr/kept": "kept"})
    bench.configure(image=image_folder(tmp_path / "image", base(), links), mounts=["/usr/share/doc"])
    assert await run(bench, "ls /usr/share; cat /usr/kept") == "doc\nkept"
    assert [path.name for path in host.iterdir()] == ["passwd"]


async def test_locked_folders_are_opened_and_no_program_keeps_its_setuid_bit(bench, tmp_path):
    modes = {"./": 0o555, "etc/": 0o500, "locked/": 0, "locked/su": 0o6755}
    files = layer(dict.fromkeys(modes, "") | {"locked/su": "su"}, modes)
    bench.configure(image=image_folder(tmp_path / "image", base(), files))
    assert await run(bench, "cat /locked/su") == "su"
    assert (kept(bench)[0] / "rootfs/locked/su").stat().st_mode & 0o7777 == 0o755


async def test_only_the_config_may_name_the_servers_files_or_a_private_address(bench, tmp_path, registry):
    with image_registry(Authority(tmp_path), "api.test") as private:
        refused = {
            image_folder(tmp_path / "image", base()): "It is a file of the server. Only the operator",
            registry.push("1", base()): "is the server itself. Only the operator",
            private.push("1", base()): "is at the private address 127.0.0.2. Only the operator",
        }
        for number, (name, line) in enumerate(refused.items()):
            bench.commit({RECIPE_FILE: f'image = "{name}"'})
            await restart(bench)
            assert line in await problem(bench, f"s{number}")
        bench.commit({RECIPE_FILE: ""})
        for name, line in refused.items():
            with pytest.raises(EnvironmentBroken, match=line):
                await try_draft(bench, name)
    assert registry.seen == private.seen == []


async def test_a_drafts_image_is_not_even_looked_up_before_its_trial(bench, registry):
    bench.configure(network=[registry.host])
    name = registry.push("1", base(), edition(1))
    async with bench.open() as workspace:
        tree = await workspace.snapshot()
        plans = [await workspace.plan_for(tree, SetupDraft(image=each)) for each in (name, "data.api.test/a")]
    assert plans[0].fingerprint != plans[1].fingerprint
    assert registry.seen == bench.looked_up == []
    assert await try_draft(bench, name) == "1"


async def test_a_registrys_redirect_passes_the_gate(bench, registry):
    with serving("127.0.0.2") as inner:
        registry.blobs_at = f"http://other.test:{inner.server_port}"
        bench.configure(image=registry.push("1", base()))
        assert "is at the private address 127.0.0.2" in await problem(bench)
    assert inner.seen == []


async def test_a_draft_gets_neither_the_login_nor_what_was_pulled_with_it(bench, tmp_path, registry):
    (tmp_path / "auth.json").write_text(json.dumps({"auths": {registry.host: {"auth": LOGIN}}}))
    registry.is_private = True
    first, second = (registry.push(str(number), base(), edition(number)) for number in (1, 2))
    bench.configure(network=[registry.host])
    for number, name in enumerate((first, second), 1):
        bench.commit({RECIPE_FILE: f'image = "{name}"'})
        await restart(bench, network=[registry.host])
        assert await run(bench, "cat /edition", f"s{number}") == str(number)
    assert await try_draft(bench, second) == "2"
    await bench.workspaces.close()

    registry.seen.clear()
    with pytest.raises(EnvironmentBroken, match="a draft is pulled with no login"):
        await try_draft(bench, first)
    assert not any(LOGIN in (login or "") for _, login in registry.seen)
    await bench.workspaces.close()
    assert subprocess.run(["grep", "-rqF", LOGIN, bench.data]).returncode == 1


async def test_pulling_goes_by_the_services_proxy_and_authorities(bench, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    with image_registry(authority, "images.acme.test") as mirror, company_proxy("images.acme.test") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        bench.configure(image=(name := mirror.push("1", base(), edition(1))))
        assert "certificate isn't trusted" in await problem(bench)
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
        await restart(bench, image=name, network=[mirror.host])
        assert authority.pem.decode() in await run(bench, "cat $SSL_CERT_FILE")
    assert set(proxy.seen) == {("CONNECT", mirror.host)}


BROKEN = {
    "no such image or tag. Check the name": lambda at: f"{at.host}/team/tools:none",
    "built for linux/mips. Name an image": lambda at: at.push("1", base(), architecture="mips"),
    "no build for this server": lambda at: at.tag(
        "1", at.blobs.index(at.blobs.image(base(), architecture="mips"))
    ),
    "Commands need /bin/sh": lambda at: at.push("1", edition(1)),
    "can't be unpacked": lambda at: at.push("1", b"not a tar" * 100),
    "more than 10,000,000 bytes": lambda at: at.push("1", base(), layer({"zeros": bytes(20_000_000)})),
    "ENV is longer": lambda at: at.push("1", base(), env=["A=" + "a" * 100_000]),
    "nowhere.test:443 can't be reached": lambda _: "nowhere.test/tools",
    "not the name of an image": lambda _: "--help me",
    "must be absolute": lambda _: "oci:images/tools",
    "no such file": lambda _: "oci-archive:/nowhere/tools.tar",
}


@pytest.mark.parametrize("line", BROKEN)
async def test_an_image_that_cant_be_used_gives_one_line(bench, registry, line):
    bench.configure(image=BROKEN[line](registry), settings={"limits": {"environments_size": "10MB"}})
    assert line in await problem(bench)


async def test_a_registry_that_is_back_is_used_by_the_next_run(bench, registry, monkeypatch):
    monkeypatch.setattr(images, "FAILURE_LASTS_SECONDS", 0)
    monkeypatch.setattr(images, "PATIENCE_SECONDS", 60)
    bench.configure(image=registry.push("1", base(), edition(1)))
    registry.is_away = True
    assert "503" in await problem(bench)
    registry.is_away = False
    assert await run(bench, "cat /edition") == "1"


async def test_a_pull_is_bounded_in_time(bench, registry):
    bench.configure(image=registry.push("1", base()), setup_timeout="1s")
    registry.may_send.clear()
    assert "can raise `setup_timeout`" in await problem(bench)


async def test_a_disk_that_fills_stops_the_pull(bench, registry, monkeypatch):
    bench.configure(image=registry.push("1", base()))
    registry.may_send.clear()
    monkeypatch.setattr(
        bench.workspaces.disk, "is_low", lambda: any("/blobs/" in path for path, _ in registry.seen)
    )
    assert "disk is almost full. The operator must free" in await problem(bench)


@pytest.mark.parametrize("program", ["skopeo", "umoci"])
async def test_a_missing_tool_is_named(bench, registry, monkeypatch, program):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **how: None if name == program else which(name, **how))
    bench.configure(image=registry.push("1", base()))
    assert f"{program} is not installed. The operator installs it" in await problem(bench)


async def test_without_a_sandbox_nothing_is_pulled_or_installed(unconfined, registry):
    unconfined.configure(image=registry.push("1", base()), setup="touch installed")
    assert "Images need the sandbox" in await problem(unconfined)
    assert (registry.seen, (unconfined.checkout / "installed").exists()) == ([], False)


async def test_trimming_spares_the_latest_image_and_one_in_use(bench, tmp_path):
    first, second = (image_folder(tmp_path / str(number), base(), edition(number)) for number in (1, 2))
    trimmer = EnvironmentTrimmer(SessionLock(bench.data), Limits(environments_size=1), ["shop"])

    async def trimmed():
        return [line async for line in trimmer.sweep(dry_run=False)]

    bench.configure(image=first)
    async with bench.open() as workspace:
        await workspace.provide()
        await restart(bench, image=second)
        assert await run(bench, "cat /edition", "two") == "2"
        assert await trimmed() == []
        assert await sh(workspace, "cat /edition") == "1"
    assert len(await trimmed()) == 1
    assert [(each / "rootfs/edition").read_text() for each in kept(bench)] == ["2"]


async def test_a_devcontainers_image_is_offered_where_a_program_is_missing_and_never_used(bench, registry):
    name = registry.push("1", base())
    bench.commit({".devcontainer/devcontainer.json": f'// Ours\n{{"image": "{name}",}}'})
    bench.configure(setup="no-such-compiler")
    async with bench.open() as workspace:
        assert f'The devcontainer names one: `image = "{name}"`.' in (await workspace.provide())[0]
    assert registry.seen == []
