import pytest

from core.tools.tool import ToolError
from tests.core.workspace.bench import put


async def test_a_new_file_and_its_folders_appear_only_when_performed(bench, agent):
    action = await agent.prepare("write", path="docs/new/a.md", content="é\r\n")
    assert action.preview == "--- /dev/null\n+++ b/docs/new/a.md\n@@ -0,0 +1 @@\n+é\r\n"
    assert (action.path, (bench.checkout / "docs").exists()) == ("docs/new/a.md", False)
    await action.perform()
    assert (bench.checkout / "docs/new/a.md").read_bytes() == "é\r\n".encode()


async def test_only_a_file_that_was_seen_as_it_is_can_be_replaced(bench, agent):
    with pytest.raises(ToolError, match="already exists"):
        await agent.prepare("write", path="README.md", content="one")
    await agent.call("read", path="./README.md")
    await agent.call("write", path="README.md", content="one")
    await agent.call("write", path="README.md", content="two")
    put(bench.checkout, {"README.md": "three"})
    with pytest.raises(ToolError, match="has changed since you read it"):
        await agent.prepare("write", path="README.md", content="four")


async def test_a_file_that_appeared_after_the_preview_is_left_alone(bench, agent):
    action = await agent.prepare("write", path="new", content="mine")
    put(bench.checkout, {"new": ""})
    with pytest.raises(ToolError, match="changed in the meantime"):
        await action.perform()


async def test_the_preview_of_a_large_file_of_similar_lines_is_whole(bench, agent):
    put(bench.checkout, {"file": "a\nb\n" * 20_000})
    await agent.call("read", path="file")
    action = await agent.prepare("write", path="file", content="a\nc\n" * 20_000)
    assert (action.preview.count("\n-b"), action.preview.count("\n+c")) == (20_000, 20_000)


async def test_a_name_cannot_forge_lines_of_the_preview(agent):
    action = await agent.prepare("write", path="a\n+b", content="")
    assert action.preview == "--- /dev/null\n+++ b/'a\\n+b'\n"
