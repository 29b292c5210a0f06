import random
import re
import shutil
from shlex import quote

import pytest

from core.errors import RepositoryError
from core.git.mirror import Base
from core.tools.bash import SHOWN_HEAD, SHOWN_TAIL
from core.tools.tool import ToolError, ToolResult
from tests.core.workspace.bench import SECRET, Agent, sh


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


async def output_of(agent, command, **more):
    return (await agent.text("bash", command=command, **more)).partition("\n[")[0]


@pytest.mark.parametrize("shell", ["bash", "sh"])
async def test_any_value_and_any_folder_carry_over_exactly(either, shell, monkeypatch):
    which = shutil.which
    monkeypatch.setattr("shutil.which", lambda name, **how: which(shell if name == "bash" else name, **how))
    pick = random.Random(18)
    pieces = [*"'\"\\$`!*: \t\n\x1b\x7fé漢a7", "$(id)", "$'", "\nexport X='", "\\n", "\u200b"]
    values = {f"V{number}": "".join(pick.choices(pieces, k=number)) for number in range(40)}
    folder = "-a 'b'\n$c"
    exports = "".join(f"export {name}={quote(value)}\n" for name, value in values.items())
    async with either.open() as workspace:
        agent = Agent(workspace)
        await agent.call(
            "bash", command=f"{exports}mkdir -- {quote(folder)}; cd {quote(f'./{folder}')}; unset CI"
        )
        await agent.call("bash", command="true")
        await agent.call("bash", command="env -0 > env")
    entries = (either.checkout / folder / "env").read_text().split("\0")[:-1]
    env = dict(entry.split("=", 1) for entry in entries)
    assert values.items() <= env.items()
    assert not [name for name in env if name in ("CI", "X") or "THREADSMITH" in name.upper()]


@pytest.mark.parametrize(
    ("rest", "shown"),
    [
        ("exit 3", "(No output.)\n[Exit code 3.]"),
        ("set -euC; false; echo no", "(No output.)\n[Exit code 1.]"),
        ("exec echo hi", "hi\n[Exit code 0.]"),
        ("exec >/dev/null 2>&1; echo hi", "(No output.)\n[Exit code 0.]"),
        ("trap 'echo bye $?' EXIT; false", "bye 1\n[Exit code 1.]"),
        ("trap 'echo bye $?' EXIT; exit 4", "bye 4\n[Exit code 4.]"),
        ("trap 'echo bye $?' EXIT; set -e; false", "bye 1\n[Exit code 1.]"),
        ("trap 'echo failed' ERR; false", "failed\n[Exit code 1.]"),
        ("\n\nnope", "line 3: nope: command not found\n[Exit code 127.]"),
        ("\necho )", "line 2: `echo )'\n[Exit code 2.]"),
        ("cat <<EOF\n$LINENO\nEOF", "1\n[Exit code 0.]"),
        ("set -x; true", "+ true\n[Exit code 0.]"),
        ("rm -r /tmp/* /tmp/.[!.]* 2>/dev/null; echo hi # done", "hi\n[Exit code 0.]"),
    ],
)
async def test_the_state_carries_over_however_the_command_ends(agent, rest, shown):
    await agent.call("bash", command="export EARLIER=$'two\\nlines'")
    text = await agent.text("bash", command=f"cd shop; export STAGE=one; {rest}")
    assert f"{shown}\n[Working folder: /sandbox/checkout/shop (file tools" in text
    assert "threadsmith" not in text.lower()
    assert await output_of(agent, "echo $STAGE *") == "one rates.py"


async def test_a_timeout_leaves_the_state_as_it_was_and_says_so(agent):
    await agent.call("bash", command="cd shop")
    text = await agent.text("bash", command="cd /tmp; sleep 60", timeout=0.2)
    assert text.endswith("as before this command.]\n[Working folder: /sandbox/checkout/shop]")
    assert await output_of(agent, "ls") == "rates.py"


@pytest.mark.parametrize("change", ["rm -r shop", "rm -r shop; ln -s . shop"])
async def test_a_command_never_runs_in_another_folder_than_its_card_showed(agent, change):
    await agent.call("bash", command="cd shop; export STAGE=one")
    card = (await agent.prepare("bash", command="rm -r *")).preview
    assert (
        card
        == "# Carried over from earlier commands\ncd shop\n# Changed, with values not shown: STAGE\n\nrm -r *"
    )
    await sh(agent.workspace, change)

    refused = await agent.call("bash", command="rm -r *")
    assert refused.is_error and refused.text.startswith("Not run: the working folder shop is gone.")
    assert await agent.text("bash", command="echo $STAGE *.md") == "one README.md\n[Exit code 0.]"


async def test_going_to_the_top_or_starting_afresh_needs_nothing_of_the_old_folder(agent):
    await agent.call("bash", command="cd /tmp; export STAGE=one")
    action = await agent.prepare("bash", command="cd /sandbox/checkout && make")
    assert (action.folder, action.variables) == (None, ("STAGE",))
    for command in ("cd /usr && make 2>&1 | tail", "cd '/a b' &&\n make && ls\n"):
        assert (await agent.prepare("bash", command=command)).folder is None
    # Were the `cd` to fail, the rest would run where the shell is.
    for rest in ("| make", "; make", "&& a; make", "&& a || make", "&& a & make", "&& a\nmake"):
        assert (await agent.prepare("bash", command=f"cd /usr {rest}")).folder == "/tmp"
    assert (await agent.prepare("bash", command="make", fresh=True)).preview == "make"
    await agent.call("bash", command="true", fresh=True)
    assert await output_of(agent, "echo $STAGE $PWD") == "/sandbox/checkout"


async def test_a_folder_that_the_commands_own_trap_removes_is_not_carried_over(agent):
    text = await agent.text("bash", command="d=$(mktemp -d); trap 'rm -rf $d' EXIT; cd $d; export STAGE=one")
    assert text.endswith("gone): the working folder.]")
    assert await output_of(agent, "echo $STAGE $PWD") == "one /sandbox/checkout"


async def test_a_card_has_room_for_its_command_and_its_basis_covers_what_it_leaves_out(agent):
    lists = 'export {PATH,HOME,CDPATH,GOPATH,CLASSPATH}="/first:$(seq 500):$PATH"'
    await agent.call("bash", command=f"export A{{1..150}}=hunter2; {lists}")
    action = await agent.prepare("bash", command="make")
    assert len(action.preview) < 1500 and action.preview.count("\n") == 7
    assert "export PATH=" in action.preview.split("\n")[1] and "hunter2" not in action.preview
    await agent.call("bash", command="export A99=other")
    later = await agent.prepare("bash", command="make")
    assert later.preview == action.preview and later.basis != action.basis


async def test_only_the_difference_carries_over_so_a_later_setup_has_its_say(agent):
    await agent.call("bash", command="export PATH=/first:$PATH:/last")
    agent.workspace.launcher.configure({"STAGE": "new"}, ["tools"])
    path = await output_of(agent, "echo $STAGE $PATH")
    assert path.startswith("new /first:/sandbox/checkout/tools:") and path.endswith(":/last")


async def test_plan_mode_carries_over_too(agent):
    agent.read_only = True
    await agent.call("bash", command="cd shop")
    assert await output_of(agent, "ls") == "rates.py"


async def test_what_cannot_be_kept_is_named_and_costs_nothing_else(agent):
    exports = rf"export KEY=x{SECRET} BYTES=$'\xff' LARGE=$(seq 10000) STAGE=one"
    text = await agent.text("bash", command=f"mkdir {SECRET}; cd {SECRET}; {exports}")
    assert "Not carried over" in text and "the working folder, BYTES, KEY, LARGE." in text
    assert SECRET not in str(agent.seen)
    assert await output_of(agent, "echo $KEY$BYTES$LARGE$STAGE $PWD") == "one /sandbox/checkout"


@pytest.mark.parametrize("make", ["mkfifo left", "ln -s given left", "echo junk > left", "mkdir left"])
async def test_a_spoiled_record_changes_nothing(agent, make):
    await agent.call("bash", command="cd shop")
    await agent.call("bash", command=f"cd /sandbox/shell && {make} && kill -9 $$")
    assert await output_of(agent, "ls") == "rates.py"


async def test_a_saved_log_is_plain_and_colours_hide_no_secret(bench, agent):
    await agent.call("bash", command=f"yes {SECRET} | head -n 2000 | grep --color=always value")
    assert (bench.folder() / "logs/1.log").read_text() == "[redacted]\n" * 2000
