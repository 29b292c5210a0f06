import re

import pytest

from core.errors import RepositoryError
from core.git.mirror import Base
from core.tools.bash import SHOWN_HEAD, SHOWN_TAIL
from core.tools.tool import ToolError, ToolResult
from tests.core.workspace.bench import SECRET, Agent


async def test_preparing_needs_no_checkout(bench):
    async with bench.open(base=Base("main", "0" * 40)) as workspace:
        action = await Agent(workspace).prepare("bash", command="make\n  test")
        assert (action.title, action.command, action.preview) == ("Run make test", *["make\n  test"] * 2)
        with pytest.raises(RepositoryError, match="no longer has the commit"):
            await action.perform()


async def test_the_result_is_valid_text_with_the_exit_code(agent):
    result = await agent.call("bash", command=r"printf 'a\0\xff\n' >&2; exit 3")
    assert result == ToolResult("a\ufffd\ufffd\n[Exit code 3.]", is_error=True)
    assert await agent.call("bash", command="true") == ToolResult("(No output.)\n[Exit code 0.]")


async def test_a_timeout_keeps_what_was_printed(agent):
    result = await agent.call("bash", command="echo so far; sleep 60", timeout=1)
    assert result.is_error and result.text.startswith("so far\n[Timed out after 1 seconds.")


async def test_long_output_goes_to_a_redacted_log_that_every_tool_can_read(agent):
    text = await agent.text("bash", command=f"yes {SECRET} | head -n 90000; echo end")
    assert len(text) < SHOWN_HEAD + SHOWN_TAIL + 200 and text.endswith("end\n[Exit code 0.]")
    log = re.search(r"Read or search (\S+)", text)[1]
    assert await agent.text("read", path=log, offset=90000) == "90000\t[redacted]\n90001\tend"
    assert await agent.text("search", pattern="end|s3cret", path=log) == f"{log}:90001:end"
    assert await agent.text("bash", command=f"grep -c redacted {log}") == "90000\n[Exit code 0.]"
    assert await agent.workspace.output_files() == []


async def test_endless_output_is_stopped_and_its_gap_splits_no_secret(bench, agent, monkeypatch):
    monkeypatch.setattr("core.sandbox.commands.MOST_OUTPUT", 8_000_000)
    text = await agent.text("bash", command=f"yes {SECRET}")
    assert text.endswith("[Stopped: it printed far too much. Filter its output.]")
    head, tail = re.split(
        r"\[About [\d,]+ bytes were not kept\.\]", (bench.folder() / "logs/1.log").read_text()
    )
    assert set(head[-100:] + tail[:100]) <= set("[redacted]\n")


async def test_plan_mode_gets_a_read_only_checkout(agent):
    agent.read_only = True
    assert "Read-only file system" in await agent.text("bash", command="touch new")


async def test_a_command_that_cannot_start_is_refused(agent):
    for command in (" ", "a\0b", "x" * 200_000):
        with pytest.raises(ToolError):
            await agent.prepare("bash", command=command)
