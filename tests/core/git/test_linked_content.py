"""Submodules and LFS files."""

import base64
import json
import shutil

import pytest

from core.errors import FileError, RepositoryError
from core.git.measuring import Measurer
from core.git.outgoing import find_unfit, new_versions
from core.git.submodule_urls import SubmoduleAddress, locate
from tests.core.git.test_private_repository import FORGE, Forge, address  # noqa: F401
from tests.core.workspace.bench import SECRET, Agent, changed, sh
from tests.core.workspace.servers import serving
from tests.support import commit_files, git, require

LOOK = "cat lib/lib.py lib/deep/deep.py art/logo.bin; git status --short"
SEEN = "lib\ndeep\npicture\n"


async def unpushable(workspace):
    change = await workspace.measure(Measurer(workspace.store, "main"), workspace.worktree.last)
    versions = await new_versions(workspace.store, change, [])
    return (await find_unfit(workspace.worktree, change, versions)).linked


def add_module(repository, path, url, commit):
    git(repository, "config", "-f", ".gitmodules", f"submodule.{path}.path", path)
    git(repository, "config", "-f", ".gitmodules", f"submodule.{path}.url", url)
    (repository / path).mkdir()
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return commit_files(repository, {})


def furnish(bench):
    require(shutil.which("git-lfs"), "git-lfs is not installed")
    commit_files(bench.root / "lib", {"lib.py": "lib\n"})
    lib = add_module(
        bench.root / "lib", "deep", "../deep", commit_files(bench.root / "deep", {"deep.py": "deep\n"})
    )
    git(bench.repo, "branch", "-m", "trunk")
    git(bench.repo, "lfs", "install", "--local")
    bench.commit({".gitattributes": "*.bin filter=lfs -text\n", "art/logo.bin": "picture\n"})
    assert git(bench.repo, "show", "HEAD:art/logo.bin").startswith("version ")
    bench.head = add_module(bench.repo, "lib", "../lib", lib)


async def test_they_are_present_and_no_change_also_after_a_rebuild_and_in_a_trial(either):
    furnish(either)
    base = await either.workspaces.fetch("shop")
    async with either.open() as workspace:
        assert await sh(workspace, f"touch art/logo.bin; {LOOK}") == SEEN
        assert (await changed(workspace, either.head), await unpushable(workspace)) == ({}, [])
        tree = await workspace.snapshot()
    shutil.rmtree(either.checkout)
    async with (
        either.open(snapshot=tree) as workspace,
        either.workspaces.open_trial("one", "shop", base, tree) as trial,
    ):
        assert [await sh(each, LOOK) for each in (workspace, trial)] == [SEEN, SEEN]


async def test_submodules_follow_the_branch_that_is_checked_out(bench):
    git(bench.repo, "branch", "without")
    add_module(bench.repo, "lib", "../lib", commit_files(bench.root / "lib", {"lib.py": "old\n"}))
    git(bench.repo, "branch", "older")
    newer = commit_files(bench.root / "lib", {"lib.py": "new\n"})
    git(bench.repo, "update-index", "--cacheinfo", f"160000,{newer},lib")
    bench.commit({})
    async with bench.open() as workspace:
        for branch, content in {"older": "old\n", "without": "", "main": "new\n"}.items():
            await sh(workspace, f"git checkout -q origin/{branch} 2>/dev/null")
            assert await unpushable(workspace) == []
            assert await sh(workspace, "cat lib/* 2>/dev/null; git status --short") == content


async def test_edits_that_cannot_be_pushed_are_named_and_can_be_undone(bench):
    furnish(bench)
    async with bench.open() as workspace:
        for path, why in {"lib/new.py": "in the submodule lib", "art/new.bin": "kept in Git LFS"}.items():
            with pytest.raises(FileError, match=f"{path} is {why}"):
                await Agent(workspace).prepare("write", path=path, content="x")
        await Agent(workspace).call("write", path="library.py", content="x")
        edits = (
            "cp art/logo.bin copy.bin; rm lib/lib.py; echo x | tee art/logo.bin lib/new.py lib/deep/deep.py"
        )
        await sh(workspace, edits)
        assert await unpushable(workspace) == [
            "art/logo.bin",
            "lib/deep/deep.py",
            "lib/lib.py",
            "lib/new.py",
        ]
        await workspace.restore(bench.head)
        assert (await sh(workspace, LOOK), await unpushable(workspace)) == (SEEN, [])


async def test_credentials_go_to_the_projects_own_host_alone(bench, address):  # noqa: F811
    commit = commit_files(bench.root / "lib", {"lib.py": "lib\n"})
    add_module(bench.repo, "own", f"http://{address}/lib", commit)
    add_module(bench.repo, "foreign", f"http://{address.replace('127.0.0.1', 'localhost')}/lib", commit)
    bench.configure(repo=f"http://{address}/repo", forge=FORGE)
    async with bench.open() as workspace:
        result = await workspace.run("ls own/* foreign/* 2>&-", 60)
    assert result.output == "own/lib.py\n"
    assert result.problems[0].startswith("The submodule foreign is empty: http://localhost")
    assert result.problems[0].endswith("Credentials are sent only to the project's own host.")


class ForgeWithLfs(Forge):
    def do_POST(self):
        if not (self.path.endswith("/info/lfs/objects/batch") and self.headers["Authorization"]):
            return self.do_GET()
        assert base64.b64decode(self.headers["Authorization"].split()[1]).endswith(SECRET.encode())
        wanted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
        link = {"authenticated": True, "actions": {"download": {"href": self.server.content}}}
        head = b"HTTP/1.0 200 OK\r\nContent-Type: application/vnd.git-lfs+json\r\n\r\n"
        return self.wfile.write(head + json.dumps({"objects": [each | link for each in wanted]}).encode())


async def test_lfs_content_is_fetched_with_the_token_which_is_not_stored(bench):
    furnish(bench)
    bench.commit({"art/logo.bin": "hello\n"})
    with serving(handler=ForgeWithLfs) as forge, serving() as content:
        forge.root, forge.content = bench.root, f"http://{content.host}/object"
        bench.configure(repo=f"http://{forge.host}/repo", forge=FORGE)
        async with bench.open() as workspace:
            result = await workspace.run(LOOK, 60)
    assert (result.output, result.problems) == ("lib\ndeep\nhello\n", ())
    assert not [path for path in bench.data.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


async def test_another_branch_cannot_bring_in_a_repository(bench):
    git(bench.repo, "checkout", "-b", "feature")
    add_module(bench.repo, "payroll", "../payroll", commit_files(bench.root / "payroll", {"pay.csv": "1\n"}))
    git(bench.repo, "checkout", "main")
    async with bench.open(base=await bench.workspaces.fetch("shop", "feature")) as workspace:
        result = await workspace.run("ls payroll", 60)
    assert (result.output, "configured branch has no address" in result.problems[0]) == ("", True)


def test_where_a_submodule_is_fetched_from():
    project = "https://me:pw@git.test/acme/shop.git"
    own = SubmoduleAddress("https://me:pw@git.test/acme/lib.git", is_own_host=True)
    for written in ("../lib.git", "git@git.test:acme/lib.git", "http://GIT.test/acme/lib.git"):
        assert locate(written, project, project) == own
    for written in ("git@other.test:lib", "ssh://git@other.test:22/lib", "https://other.test/lib"):
        assert locate(written, project, project) == SubmoduleAddress(
            "https://other.test/lib", is_own_host=False
        )
    assert not locate("https://git.test:8443/lib", project, project).is_own_host
    for written in ("/srv/private", "file:///srv/private", "ext::sh -c x", "--upload-pack=x"):
        with pytest.raises(RepositoryError):
            locate(written, project, project)
