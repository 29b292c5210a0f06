import pytest

from core.errors import EnvironmentBroken
from tests.core.workspace.bench import Agent, sh
from tests.core.workspace.servers import GET
from tests.support import until

WEB = {
    "name": "web",
    "run": 'cd "$SERVICE_DIR"; echo $RANDOM$RANDOM > id; python3 -m http.server -b 127.0.0.1 8000 &',
    "ready": f"{GET} -f localhost:8000/id",
}


async def test_each_run_and_trial_has_its_own_service_on_the_same_port(bench):
    bench.configure(services=[WEB])
    base = await bench.workspaces.fetch("shop")
    async with (
        bench.open() as workspace,
        bench.workspaces.open_trial("one", "shop", base, base.commit) as trial,
    ):
        ids = [await sh(each, WEB["ready"]) for each in (workspace, workspace, trial)]
    async with bench.open() as workspace:
        ids.append(await sh(workspace, WEB["ready"]))
    assert (ids[0] == ids[1], len(set(ids))) == (True, 3)


async def test_a_service_that_fails_or_is_never_ready_shows_its_log(bench):
    dead = {"name": "dead", "run": "echo bad config; exit 2", "ready": "false"}
    slow = {"name": "slow", "run": "echo thinking; sleep 100", "ready": "echo no; false", "timeout": "1s"}
    bench.configure(services=[dead, slow])
    async with bench.open() as workspace:
        assert await Agent(workspace).text("bash", command="echo ran") == (
            "[The service dead failed with exit code 2.\nIts output ends:\nbad config]\n"
            "[The service slow wasn't ready after 1 seconds.\nIts log ends:\nthinking\n"
            "Its `ready` command's output ends:\nno]\nran\n[Exit code 0.]"
        )
    bench.configure(services=[dead])
    base = await bench.workspaces.fetch("shop")
    async with bench.workspaces.open_trial("one", "shop", base, base.commit) as trial:
        with pytest.raises(EnvironmentBroken, match="bad config"):
            await trial.run("true", 60)


@pytest.mark.parametrize(
    ("limits", "command", "said"),
    [
        ({"memory": "100MB"}, "python3 -c 'bytearray(200_000_000)'", "limits a command to 100.0 MB"),
        (
            {"memory": "100MB"},
            """for _ in 1 2; do python3 -c 'import time; a=b"x"*60_000_000; time.sleep(99)' & done; wait""",
            "Stopped: it used more than 100.0 MB",
        ),
        ({"processes": 10}, "for _ in $(seq 20); do sleep 99 & done; wait", "10 processes"),
        ({"file_size": "1MB"}, "head -c 2000000 /dev/zero > big", "limits a file to 1.0 MB"),
        ({"time": "1s"}, "sleep 99", "Timed out after 1 seconds. Do less, or raise `timeout` (up to 1)"),
    ],
)
async def test_a_command_that_meets_a_limit_is_told_which(bench, limits, command, said):
    bench.configure(limits=limits)
    async with bench.open() as workspace:
        result = await Agent(workspace).call("bash", command=command, timeout=30)
    assert result.is_error and said in result.text


async def test_a_service_that_dies_is_reported_and_started_again(bench):
    run = "echo up >> /tmp/starts; until rm /tmp/die 2>&-; do sleep 0.05; done; echo bye; exit 1"
    bench.configure(services=[{"name": "frail", "run": run, "ready": "test -e /tmp/starts"}])
    async with bench.open() as workspace:
        await sh(workspace, "rm /tmp/starts; touch /tmp/die")
        assert await until(workspace.provide) == [
            "The service frail failed with exit code 1.\nIts output ends:\nbye"
        ]
        assert await sh(workspace, "cat /tmp/starts") == "up\n"


async def test_a_service_that_keeps_dying_is_left_down(bench):
    bench.configure(services=[{"name": "frail", "run": "echo up >> /tmp/starts; exit 1"}])
    async with bench.open() as workspace:
        await workspace.provide()
        told = [await until(workspace.provide) for _ in range(4)]
        assert told[-1][0].startswith("The service frail keeps ending, so it stays down.")
        assert await sh(workspace, "cat /tmp/starts") == "up\n" * 4
