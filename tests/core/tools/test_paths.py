import json
import os
import tempfile

import pytest

from core.errors import FileError, ThreadsmithError
from core.tools.registry import TOOLS
from core.tools.tool import ToolError
from tests.core.workspace.bench import Agent, put, sh

CALLS = {
    "read": {},
    "search": {"pattern": "private"},
    "glob": {"pattern": "*"},
    "write": {"content": "changed"},
    "edit": {"old": "private", "new": "changed"},
}


def test_the_six_schemas_are_small():
    tools = [TOOLS[name] for name in (*CALLS, "bash")]
    assert len(json.dumps([[t.name, t.description, t.arguments.model_json_schema()] for t in tools])) < 4000


async def test_no_path_leads_a_file_tool_outside(bench, agent):
    outside = bench.root / "outside/file"
    put(bench.root, {"outside/file": "private", "data/threadsmith.db": "private"})
    put(bench.folder("two"), {"checkout/file": "private"})
    links = {"link": outside, "folder": outside.parent, "up": "../../../../outside", "loop": "loop"}
    for name, target in links.items():
        (bench.checkout / name).symlink_to(target)
    os.mkfifo(bench.checkout / "pipe")
    into_outside = [str(outside), f"/{outside}", "link", "folder/file"]
    paths = [*into_outside, "../../../../outside/file", "up/new", "loop", "/tmp/../etc/passwd"]
    paths += ["../../../threadsmith.db", "../../two/checkout/file", "/proc/self/environ", "a\0b", "x" * 300]
    paths += ["../snapshots.git/config", "$OUTPUT_DIR/../upstream", "..", "a/" * 2000]
    for tool, arguments in sorted(CALLS.items()):
        for path in paths if tool == "search" else [*paths, "pipe"]:
            # The test's own folder may be below /tmp, where the sandbox has another of its own.
            if tool == "write" and outside.is_relative_to("/tmp") and path in into_outside:
                await agent.call(tool, path=path, **arguments)
                (bench.folder() / "tmp" / outside.relative_to("/tmp")).unlink()
                continue
            with pytest.raises(ThreadsmithError):
                await agent.call(tool, path=path, **arguments)
    assert (await agent.text("search", pattern="private")).startswith("No matches.")
    assert (await agent.text("glob", pattern="folder/*")).startswith("No files match.")
    assert [(path, path.read_text()) for path in outside.parent.iterdir()] == [(outside, "private")]


@pytest.mark.parametrize(("tool", "path"), [("read", "file"), ("edit", "file"), ("write", "new")])
async def test_a_folder_swapped_for_a_link_after_the_decision_leads_nowhere(bench, agent, tool, path):
    put(bench.root, {"outside/file": "private"})
    put(bench.checkout, {"folder/file": "private"})
    action = await agent.prepare(tool, path=f"folder/{path}", **CALLS[tool])
    (bench.checkout / "folder").rename(bench.checkout / "moved")
    (bench.checkout / "folder").symlink_to(bench.root / "outside")
    with pytest.raises(FileError):
        await action.perform()
    assert {path.name: path.read_text() for path in (bench.root / "outside").iterdir()} == {"file": "private"}


async def test_rules_see_the_path_with_links_resolved(bench, agent):
    (bench.checkout / "near").symlink_to("shop")
    (bench.checkout / "far").symlink_to(f"{agent.workspace.checkout_path}/near/rates.py")
    for path in ("near/rates.py", "./near/../far", f"{agent.workspace.checkout_path}/far"):
        assert (await agent.prepare("read", path=path)).path == "shop/rates.py"
    await agent.call("edit", path="far", old="100", new="80")
    assert (bench.checkout / "far").is_symlink()
    assert (bench.checkout / "shop/rates.py").read_text() == "FREE_FROM = 80\n"


async def test_a_path_that_could_also_start_in_the_shells_folder_changes_nothing(bench, agent):
    put(bench.checkout, dict.fromkeys(["a.json", "shop/a.json", "shop/src/b.js"], "private"))
    await agent.call("bash", command="cd shop")
    for tool, path in [("edit", "a.json"), ("write", "./rates.py"), ("write", "src/new/c.js")]:
        name = path.removeprefix("./")
        with pytest.raises(ToolError, match=f"/checkout/{name} and not /sandbox/checkout/shop/{name}"):
            await agent.prepare(tool, path=path, **CALLS[tool])
    assert "and not /sandbox/checkout/shop/a.json.]" in await agent.text("read", path="a.json")
    with pytest.raises(FileError, match=r"and not /sandbox/checkout/shop/rates\.py"):
        await agent.call("read", path="rates.py")
    for path in ("new.js", "shop/new.js"):
        assert (await agent.text("write", path=path, content="")).endswith(f"is /sandbox/checkout/{path}.]")
        assert (bench.checkout / path).exists()
    edited = await agent.text("edit", path="/sandbox/checkout/a.json", **CALLS["edit"])
    assert edited == "Edited a.json at line 1."


async def test_output_is_writable_and_attachments_are_only_readable(bench, agent):
    put(bench.workspaces.inputs_dir("one"), {"log.txt": "attached"})
    attached = f"{agent.workspace.inputs_path}/log.txt"
    await agent.call("write", path="$OUTPUT_DIR/a.csv", content="a,b")
    assert await agent.text("read", path=f"{agent.workspace.output_path}/a.csv") == "1\ta,b"
    assert await agent.text("read", path=attached) == "1\tattached"
    assert await agent.text("glob", pattern="*", path=agent.workspace.inputs_path) == attached
    for path in (attached, ".git/hooks/pre-commit", "nested/.GIT/config"):
        with pytest.raises(ThreadsmithError, match=r"read-only|Files in \.git"):
            await agent.prepare("write", path=path, content="")


async def test_the_temporary_folder_is_the_one_that_commands_see(either):
    async with either.open() as workspace:
        agent, there = Agent(workspace), (await sh(workspace, "echo $TMPDIR")).strip()
        await agent.call("write", path="$TMPDIR/try/a.sh", content="echo one\n")
        assert (await agent.prepare("edit", path=f"{there}/try/a.sh", old="one", new="two")).path is None
        assert await sh(workspace, "sh $TMPDIR/try/a.sh") == "one\n"
        assert await agent.text("glob", pattern="*.sh", path=there) == f"{there}/try/a.sh"
        assert await agent.text("search", pattern="one", path=there) == f"{there}/try/a.sh:1:echo one"
        await sh(workspace, 'ln -s "$PWD/shop" $TMPDIR/in; ln -s /etc $TMPDIR/out')
        assert (await agent.prepare("write", path="$TMPDIR/in/new", content="")).path == "shop/new"
        with pytest.raises(FileError, match="leads outside"):
            await agent.prepare("read", path="$TMPDIR/out/passwd")


async def test_a_mount_below_the_temporary_folder_is_not_written(bench):
    with tempfile.TemporaryDirectory(dir="/tmp") as mounted:
        bench.configure(mounts=[mounted])
        async with bench.open() as workspace:
            with pytest.raises(ThreadsmithError, match="read-only"):
                await Agent(workspace).prepare("write", path=f"{mounted}/new", content="")
