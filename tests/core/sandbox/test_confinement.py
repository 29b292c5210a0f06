import os
import socket
import sys
from pathlib import Path

import pytest

from core.git.change import LeftOut
from tests.core.workspace.bench import Agent, put, sh
from tests.support import git


async def test_a_command_sees_nothing_of_the_service_or_of_other_sessions(bench, monkeypatch):
    monkeypatch.setenv("SERVICE_ONLY", "private")
    put(bench.root, {"outside.txt": "private", "data/threadsmith.db": "private"})
    async with bench.open("two") as other, bench.open() as workspace:
        await sh(other, "echo private > theirs.txt")
        paths = [
            *(bench.root / "outside.txt", bench.data / "threadsmith.db"),
            *(bench.folder("two") / "checkout/theirs.txt", "../../two/checkout/theirs.txt"),
            *(
                "../../../threadsmith.db",
                "link",
                "/proc/[0-9]*/environ",
                f"/proc/1/root{bench.root}/outside.txt",
            ),
        ]
        result = await workspace.run(f"ln -s {paths[0]} link; cat README.md {' '.join(map(str, paths))}", 60)
        assert "# Shop" in result.output and "private" not in result.output


async def test_a_command_can_write_only_to_its_own_folders(bench):
    async with bench.open() as workspace:
        places = "/ /usr /etc /dev /proc/sys/kernel/core_pattern /tmp /dev/shm /sandbox /sandbox/*"
        writable = await sh(workspace, f"for each in {places}; do test ! -w $each || echo $each; done")
        assert writable.split() == [
            "/tmp",
            "/dev/shm",
            "/sandbox/checkout",
            "/sandbox/home",
            "/sandbox/output",
        ]


async def test_a_command_cannot_reach_a_server_on_the_hosts_loopback(bench):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        async with bench.open() as workspace:
            result = await workspace.run(f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}", 60)
    assert "Connection refused" in result.output


async def test_the_service_runs_no_planted_hook_filter_or_monitor(either):
    """Unconfined too, where anything that did run would leave the mark."""
    git(either.repo, "update-index", "--add", "--cacheinfo", f"160000,{either.head},module")
    git(either.repo, "commit", "--message", "Add a submodule")
    mark, plant = either.root / "mark", "$OUTPUT_DIR/plant"
    script = f"""set -e
        printf '#!/bin/sh\\ntouch {mark}; cat\\n' > {plant}; chmod +x {plant}
        git init -q nested; git init -q module
        for each in nested module .; do (
            cd $each; echo '* filter=x diff=x' > .gitattributes; echo a > file
            git add file .gitattributes; git commit -qm A; echo b > file
            for key in filter.x.clean filter.x.smudge diff.x.textconv diff.external core.fsmonitor; do
                git config $key {plant}
            done
            mkdir -p .git/hooks
            for hook in post-index-change reference-transaction; do cp {plant} .git/hooks/$hook; done
        ) done; cp .git/config ~/.gitconfig"""
    async with either.open() as workspace:
        await sh(workspace, script)
        seen = await workspace.worktree.look()
        assert LeftOut(why="filtered", name="nested/file") in seen.left_out
        await workspace.restore(either.head)
        await either.workspaces.diff("one", "shop", either.head, await workspace.snapshot(), 10_000)
        assert "nested/file" in await Agent(workspace).text("search", pattern="b")
        assert "nested/file" in await Agent(workspace).text("glob", pattern="**")
    assert not mark.exists()


async def test_a_mount_never_shows_the_services_own_files(bench, monkeypatch):
    private = [
        "etc/threadsmith.toml",
        "etc/.env",
        "db/smith.db",
        "db/smith.db-wal",
        "home/.ssh/key",
        "data/x",
    ]
    put(bench.root, dict.fromkeys(private, "private") | {"etc/shared": "a", "home/sdk/tool": "b"})
    (bench.root / "alias").symlink_to(bench.root)
    monkeypatch.setenv("HOME", str(bench.root / "home"))
    mounts = [bench.root, bench.root / "home/sdk", bench.root / "home", bench.data / "sessions", "/", "/proc"]
    bench.configure(
        mounts=mounts,
        hidden=[bench.root / "alias/etc/threadsmith.toml", bench.root / "etc/.env"],
        settings={"database": {"url": f"sqlite:///{bench.root}/db/smith.db"}},
    )
    async with bench.open() as workspace:
        await workspace.ready()
        put(bench.root, {"db/smith.db-shm": "made later"})
        found = await sh(
            workspace, f"cd {bench.root}; find . -type f -not -path './repo/*' | sort; ! touch x 2>&-"
        )
        assert found.split() == ["./etc/shared", "./home/sdk/tool"]


async def test_the_files_of_etc_are_there_and_read_only_unless_hidden(bench):
    bench.configure(hidden=[Path("/etc/ld.so.conf")], mounts=["/etc/hosts"])
    async with bench.open() as workspace:
        assert await sh(workspace, "whoami; git config user.name") == "agent\nThreadsmith\n"
        assert (await sh(workspace, "wc -c </etc/ld.so.cache")).strip() == str(
            Path("/etc/ld.so.cache").stat().st_size
        )
        assert "sandbox" in await sh(workspace, "cat /etc/hosts")
        assert await sh(workspace, "find -L /etc -type f -writable -o -name '*ld.so.conf' 2>&- || true") == ""


async def test_a_hidden_folder_under_usr_stays_hidden(bench):
    bench.configure(hidden=[Path("/usr/share")])
    async with bench.open() as workspace:
        assert await sh(workspace, "ls -d /usr/bin /usr/share 2>&- || true") == "/usr/bin\n"


@pytest.fixture
def home(bench, monkeypatch):
    home = bench.root / "home"
    monkeypatch.setenv("HOME", str(home))
    for name in ("RUSTUP_HOME", "PYENV_VERSION", "ASDF_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    bench.configure()
    return home


def on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), "/usr/local/bin", "/usr/bin", "/bin"]))


async def test_toolchains_work_without_the_home_around_them(bench, home, monkeypatch):
    private = [".ssh/key", ".cargo/credentials.toml", ".local/share/keyrings/login", "app/.env", "app/notes"]
    put(
        home,
        dict.fromkeys([*private, ".nvm/versions/node/v20/etc/npmrc", ".config/mise/other"], "private")
        | {
            ".pyenv/shims/snake": '#!/bin/sh\ncd "$PYENV_ROOT"; "versions/$(cat version)/bin/snake"',
            ".pyenv/version": "3.99",
            ".pyenv/versions/3.99/bin/snake": "#!/bin/sh\necho pyenv",
            ".cargo/bin/rustup": '#!/bin/sh\ncat "$RUSTUP_HOME/settings.toml"',
            ".rustup/settings.toml": "rustup\n",
            ".nvm/nvm.sh": "",
            ".nvm/versions/node/v20/bin/knot": '#!/bin/sh\ncat "${0%/*}/../lib/name"',
            ".nvm/versions/node/v20/lib/name": "nvm\n",
            ".local/share/pipx/venvs/lint/bin/lint": f"#!/bin/sh\ncat {home}/.local/share/*/*/*/lib/name",
            ".local/share/pipx/venvs/lint/lib/name": "pipx\n",
            "app/.venv/pyvenv.cfg": f"home = {home}/interpreter/bin\n",
            "app/.venv/bin/venv": f"#!/bin/sh\ncat {home}/interpreter/lib/name",
            "interpreter/bin/python": "",
            "interpreter/lib/name": "venv\n",
            "conda/conda-meta/history": "conda\n",
            "conda/condabin/conda": f"#!/bin/sh\ncat {home}/conda/conda-meta/history",
            ".asdf/shims/tool": '#!/bin/sh\ncat ../.tool-versions "$ASDF_DATA_DIR/installs/name"',
            ".asdf/installs/name": "asdf\n",
            ".config/mise/config.toml": '[tools]\ngo = "1.99"\n[env]\nKEY = "private"\n',
        },
    )
    (home / ".local/bin").mkdir()
    (home / ".local/bin/lint").symlink_to("../share/pipx/venvs/lint/bin/lint")
    folders = """. .pyenv/shims .cargo/bin .nvm/versions/node/v20/bin .local/bin
        app/.venv/bin conda/condabin .asdf/shims"""
    on_path(monkeypatch, *(home / folder for folder in folders.split()))
    async with bench.open() as workspace:
        shown = await sh(workspace, "snake; rustup; knot; lint; venv; conda; tool")
        assert shown.splitlines() == ["pyenv", "rustup", "nvm", "pipx", "venv", "conda", "go 1.99", "asdf"]
        assert await sh(workspace, f"! grep -rl private {home} ../.tool-versions") == ""


async def test_the_interpreter_that_runs_these_tests_works_inside(bench, monkeypatch):
    on_path(monkeypatch, Path(sys.executable).parent)
    async with bench.open() as workspace:
        script = """import socket, pytest
with socket.create_server(('localhost', 0)) as own, socket.create_connection(own.getsockname()):
    print(pytest.__version__)"""
        assert await sh(workspace, f'{sys.executable} -c "{script}"') == f"{pytest.__version__}\n"
